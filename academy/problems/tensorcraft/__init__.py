"""The problems of module 02, each in a file of its name."""
