"""How a GPU engine tells the harness, in its `algorithms`, that its runs are not replays of a graph."""

LAUNCH = "launch"
GRAPH, FROM_PYTHON = "graph", "from Python"  # An engine that says neither is timed as a graph is.
WHY_NO_GRAPH = "why no graph"  # The worker turns this entry into a warning.
