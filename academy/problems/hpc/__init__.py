"""The problems of module 03, each in a file of its name."""
