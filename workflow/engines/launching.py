"""How a GPU engine tells the harness, in its `algorithms`, that its runs are not replays of a graph."""

LAUNCH = "launch"
GRAPH, FROM_PYTHON = "graph", "from Python"  # an engine that says neither only queues work, as a graph does
WHY_NO_GRAPH = "why no graph"  # the worker turns it into a warning
