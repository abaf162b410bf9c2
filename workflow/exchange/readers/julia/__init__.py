"""Reads Julia's BenchmarkTools, and follows a log's code to tell what each trial timed."""
