"""Kernels on plain arrays, and the threads and memory that they run in."""
