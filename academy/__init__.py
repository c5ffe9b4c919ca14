"""CUDA Kernel Academy: lessons, a grader and a simulator for learning GPU programming."""
