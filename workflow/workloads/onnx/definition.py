"""An ONNX model that is checked against its own graph, behind the same interface as any other problem."""

import re
from functools import cached_property
from itertools import zip_longest
from math import prod
from typing import TYPE_CHECKING

from ....kernels.problems import ModelFile, Network, Pass
from ..answers import Answers, Reference
from ..drawing import drawn_inputs
from ..interface import Definition, Inputs, are_sizes
from ..streams import Streams

if TYPE_CHECKING:  # The package onnx is optional, and only workers need it.
    from onnx import ModelProto

MOST_LIVE_BYTES = 2 << 30  # The float64 evaluation gives up if its tensors take more than this at once.
_BYTES = {"float32": 4, "bool": 1} | {f"{u}int{8 * n}": n for u in ("", "u") for n in (1, 2, 4, 8)}
_OPEN_SIZE = re.compile(r"batch|sequence(\+[0-9]{1,9})?")


def no_layer_for(model: ModelFile) -> str:
    """Words the reason why a model has no layers, with the first node for each cause."""
    causes = zip_longest(model.lacking, model.nodes[: len(model.lacking)])
    return "benchbook has no layer for " + ", ".join(
        f"{what} (node {node!r})" if node else what for what, node in causes
    )


class ModelDefinition(Definition[Network]):
    """A model that benchbook has no layers for."""

    def label(self) -> str:
        network = self.problem
        sequence = f", sequence {network.sequence}" if network.sequence else ""
        return f"{self._nodes} ONNX nodes, batch {network.batch}{sequence}"

    def flops(self) -> int:
        """There is no count, since the shapes inside the model are known only once it has run."""
        return 0

    def least_bytes(self) -> int:
        """Counts the inputs alone, since a record says nothing of the weights and outputs."""
        batch, sequence = self.problem.batch, self.problem.sequence
        return sum(_BYTES[each.dtype] * prod(each.sizes(batch, sequence)) for each in self.problem.inputs)

    def sizes(self) -> dict[str, int]:
        sizes = {"the batch size": self.problem.batch, "the number of ONNX nodes": self._nodes}
        return sizes | ({"the sequence length": self.problem.sequence} if self.problem.sequence else {})

    def is_sound(self, passes: tuple[Pass, ...]) -> bool:
        return bool(self._file.lacking) and self._is_described(passes)

    def _is_described(self, passes: tuple[Pass, ...]) -> bool:
        network, file = self.problem, self._file
        if passes != ("fw",) or not network.inference or network.tokens:
            return False
        sizes = [size for each in network.inputs for size in each.shape]
        symbols = [size for size in (*sizes, *(each.number for each in file.inputs)) if isinstance(size, str)]
        return (
            bool(re.fullmatch("[0-9a-f]{64}", file.sha256))
            and all(each.dtype in _BYTES for each in file.inputs)
            and all(map(_OPEN_SIZE.fullmatch, symbols))
            and (network.sequence is None) == (set(symbols) <= {"batch"})
            and are_sizes(network.batch, 1 if network.sequence is None else network.sequence)
            and are_sizes(*(size for size in sizes if isinstance(size, int)))
        )

    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        _ = self._shapes_follow_values  # This reads the file, and so notices if it has changed.
        return drawn_inputs(self.problem, streams)

    def fresh(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        """Outputs are held to their known shapes, so unseen inputs must not be able to change those."""
        return {} if self._shapes_follow_values else self.drawn(streams, passes)

    def answers(self, passes: tuple[Pass, ...], seed: int) -> list[Answers]:
        return self.reference(passes, seed).draws

    def reference(self, passes: tuple[Pass, ...], seed: int) -> Reference:
        from .checking import reference_of

        return reference_of(self._open(), self.problem, seed, MOST_LIVE_BYTES)

    @property
    def _file(self) -> ModelFile:
        assert self.problem.model
        return self.problem.model

    @property
    def _nodes(self) -> int:
        return sum(count for _, count in self._file.operators)

    @cached_property
    def _shapes_follow_values(self) -> bool:
        from .signature import shapes_follow_values

        return shapes_follow_values(self._open())

    def _open(self) -> "ModelProto":
        from .reader import reopen

        assert self.model, "the task lacks the path of its model"
        return reopen(self.problem, self.model)
