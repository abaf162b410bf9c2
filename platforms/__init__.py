"""Finds out what a machine is. A fact that cannot be read is unknown, with a reason, and never an error."""
