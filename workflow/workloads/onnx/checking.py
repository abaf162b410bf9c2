"""The right answers of a model that has no layers, or the reason why there are none."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from onnx import ModelProto, TensorProto

from ....kernels.lazy_numpy import Array
from ....kernels.problems import Network
from ...base.errors import Unfit
from ..answers import FEW, Answers, Expected, Reference, logarithms
from ..drawing import DISTINCT_ROWS, drawn_inputs, row_sources
from ..dtypes import is_float
from ..interface import Inputs
from ..limits import exactly, rms, would_pass
from ..streams import Streams
from .evaluation import Evaluator, OutOfTime
from .mended import CannotEvaluate
from .signature import as_array, exported_batch, feeds_of, no_other_batch, output_keys

MOST_CPU_S = 300.0
_MOST_OUTPUT_BYTES = 1 << 30  # Each worker holds the answers of two draws.
_SCALE_VALUES = 8  # An output's typical size is taken from at least this many values.
_PROBE = np.array([5, 0, 2])  # These rows are evaluated apart, to see whether rows affect each other.
_MARGIN = 2  # A sound engine may have this many times the error of our own float32 evaluation.


def reference_of(model: ModelProto, network: Network, seed: int, most_bytes: int) -> Reference:
    """Raises Unfit if the model cannot be run at the network's batch size."""
    try:
        with _cpu_limit(MOST_CPU_S):
            return _checked(_Model(model, network, seed, most_bytes))
    except CannotEvaluate as error:
        cause = str(error)
    except OutOfTime:
        cause = f"takes more than {MOST_CPU_S:g} s"
    except MemoryError:
        cause = "runs out of memory"
    return Reference([{}, {}], unchecked=f"the float64 evaluation {cause}")


class _Model:
    """Evaluates the file as it stands, so its answers also check an engine's change of a fixed batch."""

    def __init__(self, model: ModelProto, network: Network, seed: int, most_bytes: int) -> None:
        self._model, self._network, self._seed = model, network, seed
        self._feeds, self._sources = feeds_of(model, network), row_sources(network.batch, seed)
        deadline = time.process_time() + MOST_CPU_S
        self._exact, self._single = (Evaluator(model, most_bytes, wide, deadline) for wide in (True, False))
        self._keys = output_keys(model, [each.key for each in self._feeds])
        shares = {name for node in model.graph.node if node.op_type == "Softmax" for name in node.output}
        kinds = {each.name: each.type.tensor_type.elem_type for each in model.graph.output}
        self.doubles = {key for key in self._keys if kinds.get(key) == TensorProto.DOUBLE}
        self.shares = shares.intersection(self._keys) - self.doubles  # the outputs that a softmax gives
        self._rows_are_apart: bool | None = None

    def outputs(self, draw: int, in_float64: bool = True) -> Inputs:
        evaluator, batch = self._exact if in_float64 else self._single, self._network.batch
        inputs = drawn_inputs(self._network, Streams(self._seed, draw))
        exported, distinct = exported_batch(self._feeds), min(batch, DISTINCT_ROWS)
        if exported not in (None, batch):
            return self._repeated(self._in_parts(evaluator, inputs, exported or 1, distinct))
        if exported is None and batch > distinct and self._rows_are_apart is not False:
            outputs = self._run(evaluator, inputs, np.arange(distinct))
            if self._rows_are_apart is None:
                probe = self._run(evaluator, inputs, _PROBE)
                self._rows_are_apart = all(_has_rows(outputs[key], probe[key]) for key in outputs)
            if self._rows_are_apart:
                return self._repeated(outputs)
        outputs = self._run(evaluator, inputs, np.arange(batch))
        _require_room(sum(each.nbytes for each in outputs.values()))
        return outputs

    def _run(self, evaluator: Evaluator, inputs: Inputs, rows: Array) -> Inputs:
        results = evaluator.run({each.name: each.rows(inputs[each.key], rows) for each in self._feeds})
        return dict(zip(self._keys, map(as_array, results), strict=True))

    def _in_parts(self, evaluator: Evaluator, inputs: Inputs, exported: int, distinct: int) -> Inputs:
        """Evaluates the distinct rows in batches of the size that the file is fixed at."""
        refusal = Unfit(no_other_batch(self._model, self._feeds, self._network.batch))
        if all(each.batch_axis is None for each in self._feeds):
            raise refusal
        starts = range(0, distinct, exported)
        parts = [self._run(evaluator, inputs, (start + np.arange(exported)) % distinct) for start in starts]
        for part in parts:
            if any(x.shape[:1] != (exported,) or x.shape != parts[0][key].shape for key, x in part.items()):
                raise refusal
        return {key: np.concatenate([part[key] for part in parts])[:distinct] for key in self._keys}

    def _repeated(self, outputs: Inputs) -> Inputs:
        _require_room(len(self._sources) * sum(each[:1].nbytes for each in outputs.values()))
        return {key: each[self._sources] for key, each in outputs.items()}


def _checked(model: _Model) -> Reference:
    exact = [model.outputs(draw) for draw in (0, 1)]
    typical = _typical_sizes(model, exact)
    draws = [{key: _expected(key, x, typical, model) for key, x in outputs.items()} for outputs in exact]
    unsure: dict[str, str] = {}
    for draw, answers in enumerate(draws):
        for key, got in model.outputs(draw, in_float64=False).items():
            if cause := _why_no_check(answers[key], got):
                unsure.setdefault(key, cause)
    draws = [{key: each for key, each in answers.items() if key not in unsure} for answers in draws]
    return Reference(draws, _doubts(*draws), next(iter(unsure.values()), None))


def _typical_sizes(model: _Model, exact: list[Inputs]) -> dict[str, float]:
    """An output of very few elements may be near zero by chance, so several draws show its scale."""
    few = {key: x.size for key, x in exact[0].items() if is_float(x) and 0 < x.size < FEW}
    count = max((-(-_SCALE_VALUES // size) for size in few.values()), default=0)
    draws = [*exact, *map(model.outputs, range(len(exact), count))]
    pooled = {key: np.concatenate([outputs[key].ravel() for outputs in draws]) for key in few}
    return {key: rms(values[np.isfinite(values)]) for key, values in pooled.items()}


def _expected(key: str, values: Array, typical: dict[str, float], model: _Model) -> Expected:
    if key not in model.shares or not values.any() or not np.isfinite(values).all():
        expected = exactly(key, values, typical.get(key, 0.0))
        return replace(expected, dtype="float64") if key in model.doubles else expected
    logs = logarithms(values)  # These show a wrong logit even where the softmax is saturated.
    spread = float(logs[logs > logarithms(np.zeros(()))].std())
    return Expected(key, values.shape, logs, typical=max(1.0, spread), is_logarithmic=True)


def _why_no_check(expected: Expected, in_float32: Array) -> str | None:
    """Says why a sound float32 engine might miss this answer, if it might."""
    if is_float(expected.values) and np.isnan(expected.values).any():
        return f"the right {expected.name} has NaN for benchbook's inputs"
    strict = replace(expected, limit=expected.limit / _MARGIN, element_limit=expected.element_limit / _MARGIN)
    if would_pass(strict, in_float32):
        return None
    return f"rounding to float32 alone moves {expected.name} too far from its float64 value to check it"


def _doubts(first: Answers, second: Answers) -> tuple[str, ...]:
    """An integer output, such as a class, may be the same twice by chance, so alone it shows nothing."""
    same = [key for key, each in first.items() if would_pass(each, second[key].plain_values)]
    if len(same) < len(first):
        same = [key for key in same if is_float(first[key].values)]
    cause = "barely depends on the input, so a fault in an early layer would not show"
    return (f"the output {', '.join(same[:5])} {cause}",) if same else ()


def _has_rows(whole: Array, probe: Array) -> bool:
    """Says whether the probe's outputs are the same rows of the whole's, to the precision of float64."""
    if whole.shape[:1] != (DISTINCT_ROWS,) or probe.shape != whole[_PROBE].shape:
        return False
    size = rms(whole[np.isfinite(whole)]) if is_float(whole) else 0.0
    return bool(np.allclose(probe, whole[_PROBE], rtol=0, atol=1e-9 * size, equal_nan=True))


def _require_room(output_bytes: int) -> None:
    if output_bytes > _MOST_OUTPUT_BYTES:
        raise CannotEvaluate(f"gives more than {_MOST_OUTPUT_BYTES / 2**30:g} GiB of outputs")


@contextmanager
def _cpu_limit(seconds: float) -> Iterator[None]:
    """Interrupts a node that is still running when the time is up.

    It counts CPU time, so that a busy machine leaves no more rows unchecked than a quiet one. Python drops an
    exception that lands in a finaliser or in a callback of the garbage collector, so the evaluator also reads
    the clock after each node.
    """

    def interrupt(*_: object) -> None:
        raise OutOfTime

    if threading.current_thread() is not threading.main_thread():  # No other thread can take a signal.
        yield
        return
    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
