"""A small PyTorch module with any `forward`, in the form in which the harness hands one to an engine."""

from benchbook.kernels.problems import Call
from benchbook.workflow.engines.interface import Setup
from benchbook.workflow.workloads.dtypes import TYPES


class MadeUpModule:
    """The module takes `x`. It has the parameter `weight`, of twos, and the buffer `offset`, of ones."""

    def __init__(self, forward, dtype="float32"):
        self._forward, self._dtype = forward, dtype

    def setup(self, outputs=("y",), **more):
        calls = {"fw": (Call("forward", ("x",), outputs),)}
        return Setup(1, ("fw",), calls=calls, dtype=self._dtype, module=self, **more)

    def build(self, kind=None):
        import torch

        model = (kind or type("Model", (torch.nn.Module,), {"forward": self._forward}))()
        dtype = getattr(torch, TYPES[self._dtype].stored_as)
        model.weight = torch.nn.Parameter(torch.full((3,), 2.0))
        model.register_buffer("offset", torch.ones(3))
        return model.eval().to(dtype)

    def outputs(self, result):
        if isinstance(result, dict):
            result = list(result.values())
        if isinstance(result, tuple | list):
            return [tensor for each in result for tensor in self.outputs(each)]
        return [result]
