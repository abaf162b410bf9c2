"""Compiles kernels, gives them memory, cuts their work into tasks, and runs those on threads."""
