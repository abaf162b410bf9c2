"""Runs records again, alone or in alternation with today's code."""
