"""CUDA Kernel Academy: lessons, a grader and a simulator for learning GPU programming."""

__version__ = "0.1.0"
