"""What Collective Knowledge's table and its folders both say of a cell: its workload, dtype and passes."""

import re
from collections.abc import Iterable, Mapping
from typing import get_args

from .....kernels.problems import Network, Pass
from ....records.schema import Unrecognised
from ....workloads.catalogue import network

_CAFFE2 = re.compile(r"caffe2-benchmark-(alexnet|overfeat|vgga|inception|mlp)")
_DENIAL = re.compile(r"(?<![a-z])(?:non?|without|disable)[-_ ]?(?:b?f|half|int8)")
_DTYPES = {
    "bfloat16": r"bf(?:loat)?16",
    "float16": r"fp16|float16|(?<![a-z0-9])(?:f16|half(?:[-_ ]?precision)?$)",
    "int8": r"(?<![a-z])[uv]?int8",
    "float64": r"fp64|float64",
}


def workload(
    model: str, batch: int | None, dtype: str | None, *, is_dtype_named: bool
) -> tuple[str, Network | Unrecognised]:
    """Maps Caffe2's benchmark networks to ours. Caffe's models of the same names have other layers.

    A dtype other than float32 joins the name. Another tool's model needs none if `is_dtype_named`, which
    says that the model's name or the engine's has it already.
    """
    ours = _CAFFE2.fullmatch(model)
    if dtype not in (None, "float32"):
        model += f"-{dtype}" if (ours and batch) or not is_dtype_named else ""
    elif ours and batch:
        problem = network(ours[1]).at_batch(batch).problem
        assert problem.op == "network"
        return ours[1], problem
    return model, Unrecognised(name=model, batch=batch)


def dtype_in(names: Iterable[str]) -> str | None:
    """Returns the dtype other than float32 that one of the names mentions, such as `nvidia-fp16-cudnn`."""
    text = "\n".join(name for name in map(str.lower, names) if not _DENIAL.search(name))
    return next((dtype for dtype, words in _DTYPES.items() if re.search(words, text, re.MULTILINE)), None)


def passes_that_ran(is_timed: Mapping[Pass, bool]) -> list[Pass]:
    """Takes the passes that are logged, and whether each took any time. A program logs 0 for one it skips.

    If one half is skipped, `fwbw` only repeats the other. If no pass took any time, all are returned, so
    that the run counts as failed.
    """
    logged = [name for name in get_args(Pass) if name in is_timed]
    ran = [name for name in logged if is_timed[name]]
    halves = [name for name in ran if name != "fwbw"]
    return halves if halves and ran != logged else ran or logged
