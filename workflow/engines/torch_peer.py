"""What PyTorch's engines share, eager or compiled: their settings, and the reasons for which they skip."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ...kernels.problems import Pass
from .interface import Arrays, Setup, Unsupported
from .tensors import ModuleProgram, use_gpu

# cuDNN's autotuner looks only at speed, and some Winograd and FFT algorithms round past our limits. Such a
# choice lasts as long as the process, so the harness tries these ways in turn, each in a new one.
ONE_LAYOUT, HEURISTIC, NO_CUDNN = "channels_last alone", "cuDNN's heuristic choice", "no cuDNN"


def configure(setup: Setup) -> None:
    torch.set_num_threads(setup.threads)
    if setup.device == "cuda":
        use_gpu(setup.dtype)
        torch.backends.cudnn.enabled = setup.options.get("fallback") != NO_CUDNN
        torch.backends.cudnn.benchmark = setup.options.get("fallback") in (None, ONE_LAYOUT)


def gpu_choices(setup: Setup) -> dict[str, str]:
    """Names what `configure` chooses on a GPU."""
    fallback = setup.options.get("fallback", "")
    cudnn = {HEURISTIC: "heuristic", NO_CUDNN: "off"}.get(fallback, "autotuned")
    choices = {"cudnn": cudnn, "tf32": "on" if setup.dtype == "tf32" else "off"}
    return choices | ({"fallback": fallback} if fallback else {})


@contextmanager
def skipping_what_is_lacking(setup: Setup) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        _skip_if_lacking(error, setup)
        raise


def or_skipped(run: Callable[[], object], setup: Setup) -> Callable[[], None]:
    """Does what `skipping_what_is_lacking` does, without adding a context manager's cost to a timed run."""

    def guarded() -> None:
        try:
            run()
        except RuntimeError as error:
            _skip_if_lacking(error, setup)
            raise

    return guarded


def _skip_if_lacking(error: RuntimeError, setup: Setup) -> None:
    if isinstance(error, torch.OutOfMemoryError):
        raise Unsupported(f"too little GPU memory: {'. '.join(str(error).split('. ')[1:3])}") from None
    cause = str(error).strip().partition("\n")[0]
    # Older versions raise a plain RuntimeError for an operator that lacks a type.
    if setup.dtype != "float32" and (
        isinstance(error, NotImplementedError) or "not implemented for" in cause
    ):
        raise Unsupported(f"PyTorch cannot run this in {setup.dtype}: {cause}") from None


class PeerModuleProgram(ModuleProgram):
    """Runs a workload's own module, as it was written."""

    def __init__(self, module: Any, setup: Setup) -> None:
        super().__init__(module, setup)
        self._peers_setup = setup

    def load(self, inputs: Arrays) -> None:
        with skipping_what_is_lacking(self._peers_setup):
            super().load(inputs)

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        return or_skipped(super().runner(name, calls), self._peers_setup)

    def algorithms(self) -> dict[str, str]:
        on_gpu = self._peers_setup.device == "cuda"
        return {"mode": "eager"} | (gpu_choices(self._peers_setup) if on_gpu else {})
