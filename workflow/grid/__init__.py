"""Turns a grid file into cells, and the cells that have no record into jobs."""
