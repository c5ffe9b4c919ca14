"""Runs the PTX that nvcc produced on the CPU, finding faults and counting what a card would."""

from academy.simulator.names import demangle
from academy.simulator.records import Finding, Launch, Limits, Report
from academy.simulator.runtime.stand_in import simulator_target
from academy.simulator.simulator import Simulator

__all__ = ["Finding", "Launch", "Limits", "Report", "Simulator", "demangle", "simulator_target"]
