"""Where builds run: one device interface, the GPU and the simulator behind it, and the worker."""

from academy.backends.probe import Backend, Card, Probe, choose_backend, compiler_for, probe_gpu

__all__ = ["Backend", "Card", "Probe", "choose_backend", "compiler_for", "probe_gpu"]
