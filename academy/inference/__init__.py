"""The Python side of the engine: checkpoints, text, linking the parts, and scheduling."""
