"""What each type of layer says about itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from ..lazy_numpy import Array, Exact
from .fields import LayerFields, Shape

L = TypeVar("L", bound=LayerFields)
BOUND_KEYS = frozenset({"relu", "clip"})


@dataclass(frozen=True)
class Factors:
    """The array `left @ right`, or `left` alone. A large gradient takes far less memory in this form."""

    left: Exact
    right: Exact | None = None


Gradients = tuple[list[Exact], list[Factors]]  # those of a layer's inputs, and those of its parameters


class LayerType(ABC):
    """The defaults describe a layer with one input, an output of the same shape, and no parameters."""

    required: ClassVar[frozenset[str]] = frozenset()  # the keys that its entry in a network's file must have
    optional: ClassVar[frozenset[str]] = frozenset()
    reads_input: ClassVar[bool] = True
    takes_several: ClassVar[bool] = False
    takes_constants: ClassVar[bool] = False
    gives_shares: ClassVar[bool] = False  # If it ends a network, its output is checked by its logarithms.
    strides_by_kernel: ClassVar[bool] = False  # Its default stride is the size of its window, not 1.

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        """Completes a layer whose inputs have these shapes. Raises ValueError if they do not fit.

        The layer arrives with the `out_shape` that its key `out` or `shape` states, or else with its input's.
        """
        return layer

    def parameters(self, layer: LayerFields) -> dict[str, Shape]:
        return {}

    def macs(self, layer: LayerFields) -> int:
        """Counts the multiply-accumulates for one image. Bias, activations and pooling are not counted."""
        return 0

    def untrainable(self, layer: LayerFields) -> str | None:
        """Names what keeps the layer from being trained, if anything does."""
        features = {
            layer.op: type(self).backward is LayerType.backward,
            "clip": layer.clip != (None, None),
            "a folded batchnorm": layer.batchnorm,
            "extra_pad": any(layer.window.extra_pad),
            "counted_pad": layer.counted_pad is not None,
        }
        return next((feature for feature, is_present in features.items() if is_present), None)

    @abstractmethod
    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        """Computes the output of a whole batch, before the layer's `bounds` are applied."""

    def backward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array], dy: Exact) -> Gradients:
        """A type that does not override this may stand only in a network for inference."""
        raise ValueError(f"{layer.op} has no backward pass")

    def margins(self, layer: LayerFields, xs: list[Exact], y: Exact) -> Iterable[Exact]:
        """For a layer that picks among its inputs, yields how far each loser fell short of the winner."""
        return ()
