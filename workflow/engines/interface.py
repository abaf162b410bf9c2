"""What the harness asks of an engine. Records keep snapshots of engines, so see `snapshot.INTERFACE`.

An engine is a module with `def prepare(problem: Problem, setup: Setup) -> Program`. It may also have
`def compile_ahead(problem, setup, cores: int)`, which fills its cache of compiled code and times nothing.

Arrays cross the interface on the host, by name. An operator's file under `workloads/operators/` names them.
A network takes data, labels (int32), step_size, <layer>.weight and <layer>.bias. Its `fw` gives logits and
loss. Its `fwbw` also gives ddata, and takes step_size × gradient off every parameter.
A network for inference has no labels, step_size or loss. If `fw` is a network's only pass, its parameters
change only in `load` and are never read back, so they may be packed there.
A workload file or a PyTorch module names its arrays in its `outline`. A module's weights are not among them.

Floats cross in the cell's dtype, both ways. bfloat16 is the type of `ml_dtypes`, and tf32 crosses as float32.

Between samples the harness loads single inputs, so the next call must not be the slower for it. A program
that sets itself up anew in `load` also has `rewrite(inputs)`, which only writes into the arrays it holds.
A program that runs a graph compiler has the seconds that this took in the attribute `compile_s`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ...kernels.problems import Call, DType, Pass

if TYPE_CHECKING:  # Planning imports this module, and does without NumPy.
    from numpy.typing import NDArray

Arrays = Mapping[str, "NDArray[Any]"]


class Unsupported(Exception):
    """The engine cannot run this cell here, for the reason given. The cell is skipped, not failed."""


class UserModule(Protocol):
    """A user's PyTorch module, as the harness hands it to an engine."""

    def build(self, kind: Callable[..., Any] | None = None) -> Any:
        """Makes the module, or one of the class `kind`, with the reference's weights.

        It is on the CPU, in evaluation mode and in the cell's dtype.
        """

    def outputs(self, result: Any) -> list[Any]:
        """Lists the tensors in what `forward` returned, in the order of the outline's outputs."""


@dataclass(frozen=True)
class Setup:
    threads: int
    passes: tuple[Pass, ...]
    device: Literal["cpu", "cuda"] = "cpu"
    # The options are those of the manifest, and the paths of the `snapshot` and of a user's `folder`.
    options: Mapping[str, str] = field(default_factory=dict)
    scratch: Path | None = None  # a folder that all repetitions of the cell share
    model: Path | None = None  # the ONNX file of a network that has a `model`, or a module's export
    calls: Mapping[Pass, tuple[Call, ...]] = field(default_factory=dict)  # each pass of an operator
    dtype: DType = "float32"
    params: Mapping[str, Any] = field(default_factory=dict)  # keyword arguments for a user's engine
    reference: Callable[[], Callable[..., Any]] | None = None  # It returns a workload file's own function.
    module: UserModule | None = None


class Program(Protocol):
    """One problem, set up on one engine. Only what `runner` returns is timed."""

    def load(self, inputs: Arrays) -> None:
        """Copies in these inputs, in any layout. The first call has them all; later ones may have some."""

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        """Returns a callable that runs the pass `calls` times. It stays valid across `load`.

        On a GPU it only queues the work, on the default stream: the harness waits for the device.
        """

    def poison(self) -> None:
        """Fills the outputs with NaN, so that one left unwritten shows."""

    def read(self, name: str) -> "NDArray[Any]":
        """Returns an output, or an input as it now stands. It may be a view, valid until the next call."""

    def algorithms(self) -> dict[str, str]:
        """Names the choices that were made, such as a layout, or a tile for each layer."""

    def layer_times(self, name: Pass) -> dict[str, float]:
        """Runs the pass once more, and returns each layer's share of its seconds. An operator has none."""


def looped(call: Callable[[], object], calls: int) -> Callable[[], None]:
    def run() -> None:
        for _ in repeat(None, calls):
            call()

    return run
