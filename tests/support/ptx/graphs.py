"""Runs a graph's nodes in order, and checks from their accesses that no other order could differ."""

from .faults import BadLaunch, Race
from .races import Footprint


class MissingEdge(Race):
    """Two nodes of a graph touch the same memory, and the graph lets them run at once."""


class Graph:
    """A graph in which node i waits for the earlier nodes `after[i]`, and for no others."""

    def __init__(self, nodes, after):
        self.nodes, self.destroyed = tuple(nodes), False
        ancestors = []
        for node, earlier in enumerate(after):
            if len(set(earlier)) < len(earlier) or not all(0 <= each < node for each in earlier):
                raise BadLaunch(f"node {node} must wait for distinct earlier nodes, not {list(earlier)}")
            ancestors.append(set(earlier).union(*(ancestors[each] for each in earlier)))
        # For each node, the earlier ones from which no path leads to it.
        self._unordered = [sorted(set(range(node)) - before) for node, before in enumerate(ancestors)]

    def replay(self, run):
        """Returns `run(node)` for each node, which is a finished `Launch`, or None for other work."""
        if self.destroyed:
            raise BadLaunch("the graph has been destroyed")
        watched = {node for node, others in enumerate(self._unordered) if others}.union(*self._unordered)
        launches, footprints = [], {}
        for number, node in enumerate(self.nodes):
            launches.append(launch := run(node))
            if number in watched:
                footprints[number] = Footprint(launch and launch.log)
            for other in self._unordered[number]:
                if found := footprints[number].conflict(footprints[other]):
                    first, second = (f"node {i} ({launches[i].kernel.name})" for i in (other, number))
                    raise MissingEdge(
                        f"no path leads from {first} to {second}, "
                        f"but both touch byte {found[1]} of {found[0]}, and one writes it"
                    )
        return launches
