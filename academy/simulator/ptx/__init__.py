"""Reading PTX: the module's outline, one function's statements, and debug information."""
