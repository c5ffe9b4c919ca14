"""TensorCraft from Python."""
