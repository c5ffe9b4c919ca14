"""The problems of module 04, each in a file of its name."""
