"""What the harness asks of an engine. Records keep snapshots of engines, so see `snapshot.INTERFACE`.

An engine is a module with `def prepare(problem: Problem, setup: Setup) -> Program`. It may also have
`def compile_ahead(problem, setup, cores: int)`, which fills its cache of compiled code and times nothing.

Arrays cross the interface on the host, by name, in the layout that `problems` describes:

| op       | inputs                                                    | outputs                          |
|----------|-----------------------------------------------------------|----------------------------------|
| gemm     | a, b                                                      | c                                |
| gemm_bin | flags, b                                                  | c                                |
| reduce   | a                                                         | out                              |
| conv     | x, w, bias (if any), dy (if a pass needs it)              | fw: y; bw: dx, dw, dbias         |
| network  | data, labels, step_size, <layer>.weight, <layer>.bias     | fw: logits, loss; fwbw: ddata    |

All are float32, but for flags (uint8) and labels (int32). `step_size` and `loss` have no dimensions.
`fwbw` gives the outputs of both halves, and on a network takes step_size × gradient off every parameter.
A network for inference has no labels, step_size or loss. If `fw` is a network's only pass, its parameters
change only in `load` and are never read back, so they may be packed there.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from ...kernels.problems import Pass

Arrays = Mapping[str, NDArray[Any]]


class Unsupported(Exception):
    """The engine cannot run this cell here, for the reason given. The cell is skipped, not failed."""


@dataclass(frozen=True)
class Setup:
    threads: int
    passes: tuple[Pass, ...]
    device: Literal["cpu", "cuda"] = "cpu"
    options: Mapping[str, str] = field(
        default_factory=dict
    )  # the manifest's, `snapshot`, and a user's `folder`
    scratch: Path | None = None  # a folder that all repetitions of the cell share
    model: Path | None = None  # the file of a network that has a `model`


class Program(Protocol):
    """One problem, set up on one engine. Only what `runner` returns is timed."""

    def load(self, inputs: Arrays) -> None:
        """Copy in the inputs given, in any layout. The first call has them all; later ones may have some."""

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        """A callable that runs the pass `calls` times. It stays valid across `load`.

        On a GPU it only queues the work, on the default stream: the harness waits for the device.
        """

    def poison(self) -> None:
        """Fill outputs with NaN, so that one left unwritten shows."""

    def read(self, name: str) -> NDArray[Any]:
        """An output, or an input as it now stands. It may be a view, good until the next call."""

    def algorithms(self) -> dict[str, str]:
        """The choices that were made, such as a layout, or a tile for each layer."""

    def layer_times(self, name: Pass) -> dict[str, float]:
        """Seconds per layer, from one more run of the pass. Empty for an operator."""


def looped(call: Callable[[], object], calls: int) -> Callable[[], None]:
    def run() -> None:
        for _ in repeat(None, calls):
            call()

    return run
