"""Times a network's layers during one call of a pass in PyTorch."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import pairwise

from torch import Tensor
from torch.autograd.graph import Node


class Stopwatch:
    """Notes when the work on each layer begins. All the time until the next such mark is that layer's."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        # The time after a mark of None is the stopwatch's own, which a plain call does not spend.
        self._marks: list[tuple[str | None, float]] = []
        self._nodes: list[tuple[str, Node]] = []

    def begin(self, label: str | None, _gradients: object = None) -> None:
        self._marks.append((label, self._now()))

    def note_output(self, label: str, output: Tensor) -> None:
        """Remembers the node of autograd's graph at which the layer's backward work will begin."""
        if node := output.grad_fn:
            self._nodes.append((label, node))

    def follow_backward(self) -> None:
        """Has autograd mark each layer as it gets there. The hooks are freed with this call's graph."""
        current, _ = self._marks[-1]
        self.begin(None)
        for label, node in self._nodes:
            node.register_prehook(partial(self.begin, label))
        self._nodes.clear()
        self.begin(current)

    def stop(self) -> dict[str, float]:
        """Returns the seconds of each layer."""
        self.begin(None)
        times: dict[str, float] = defaultdict(float)
        for (label, start), (_, end) in pairwise(self._marks):
            if label is not None:
                times[label] += end - start
        return dict(times)
