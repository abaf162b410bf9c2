"""Measuring: a supervisor starts one fresh worker per repetition, which checks and times a cell."""
