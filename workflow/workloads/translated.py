"""An ONNX model that the translator for transformers has given layers."""

from functools import cached_property

from ...kernels.problems import Pass
from ...kernels.reference import outputs
from ..base.errors import Unfit
from .answers import Reference
from .drawing import drawn_inputs
from .dtypes import FLOAT32
from .interface import Inputs
from .limits import would_pass
from .network import NetworkDefinition, infers_again
from .onnx.definition import ModelDefinition
from .streams import Streams


class TranslatedDefinition(ModelDefinition):
    """Its answers come from the model's own graph, so they also check the translation."""

    has_shortcuts = True

    def label(self) -> str:
        return self._as_layers.label()

    def flops(self) -> int:
        return self._as_layers.flops()

    def least_bytes(self) -> int:
        return self._as_layers.least_bytes()

    def sizes(self) -> dict[str, int]:
        return self._as_layers.sizes()

    def is_sound(self, passes: tuple[Pass, ...]) -> bool:
        is_batched = all(each.shape[:1] == ("batch",) for each in self.problem.inputs)
        return (
            self._is_described(passes)
            and is_batched
            and not self._file.lacking
            and infers_again(self.problem)
        )

    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        return self._as_layers.inputs(streams, passes)

    def fresh(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        return drawn_inputs(self.problem, streams)

    def readable(self, inputs: Inputs) -> list[str]:
        return self._as_layers.readable(inputs)

    def reference(self, passes: tuple[Pass, ...], seed: int) -> Reference:
        if self.dtype is not FLOAT32:
            raise Unfit("this model is checked against its own graph, which has limits only for float32")
        return super().reference(passes, seed)

    def require_faithful_layers(self, reference: Reference, seed: int) -> None:
        """The translator guesses, so a wrong answer may be its fault and not the engine's."""
        for draw, answers in enumerate(reference.draws):
            exact = outputs(self.problem, self.inputs(Streams(seed, draw), ("fw",)))
            for name, expected in answers.items():
                if not would_pass(expected, exact[name]):
                    raise Unfit(f"benchbook's layers for this model do not compute its output {name!r}")

    @cached_property
    def _as_layers(self) -> NetworkDefinition:
        return NetworkDefinition(self.problem, self.model)
