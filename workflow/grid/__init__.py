"""From a grid file to cells, and from cells to the jobs that are still missing."""
