"""Finds the commit at which a cell became slower."""
