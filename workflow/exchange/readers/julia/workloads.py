"""Works out the workload that a Julia expression stands for, and keeps different workloads' names apart."""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache

from .....kernels.problems import Reduce, ReduceFn
from ....records.schema import Unrecognised
from ..text import label
from .arrays import CUDA, CUDA_JL, MAKERS, Array
from .code import NAME, Statement, closing, interpolated, targets
from .session import Session, Unknown, variables

UNSEEN_SIZE = (
    "where the log does not show the size of a trial's data, the same code in another file has the same size"
)
NOT_WAITED_FOR = (
    "a GPU trial without CUDA.@sync fills the GPU's queue, so that its median is the kernel's time"
)

_FUNCTIONS: dict[str, ReduceFn] = {"sum": "sum", "mean": "mean", "maximum": "max", "minimum": "min"}
_REDUCTION = re.compile(
    rf"(?:Base\.|Statistics\.)?({'|'.join(_FUNCTIONS)})\((?:\$?({NAME})|\$\(({NAME})\))[,;](?:dims=)?(\d\d?)\)"
)
# The options of BenchmarkTools that change how often the code runs, but not what it does.
_OPTIONS = re.compile(r"(?:,? ?\b(?:evals|samples|seconds|gctrial|gcsample) ?= ?[\w.^]++)++$")
# The ways to wait for the GPU, without their white space. The group is the code that is waited for.
_SYNCHRONISED = [
    re.compile(rf"\(?{CUDA}@sync(?:blocking=(?:true|false))?(?:begin|\()?(.+?\))(?:end)?\){{0,2}}"),
    re.compile(rf"(?:begin|\()(.+\));?(?:{CUDA})?synchronize\(\);?(?:end|\))"),
]


@dataclass(frozen=True, eq=False)
class Call:
    """One run of a timing macro."""

    text: str  # what follows the macro's name
    name: str  # for a workload that is not ours
    inputs: Hashable = field(default_factory=object)  # equal only for calls on data of equal sizes
    reduction: Reduce | None = None
    package: str | None = None
    is_synchronised: bool = False
    assumptions: tuple[str, ...] = ()


class Names:
    """Numbers the workloads that would share a name, in the log's order, so a log may grow."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, str | None], dict[Hashable, int]] = defaultdict(dict)

    def workload(self, call: Call) -> Unrecognised:
        numbers = self._given[call.name, call.package]
        number = numbers.setdefault(call.inputs, len(numbers) + 1)
        return Unrecognised(name=call.name + (f", case {number}" if number > 1 else ""))


def unfollowed_call(text: str, typed: str) -> Call:
    """Describes a call in a scope that the session does not follow."""
    package = CUDA_JL if re.search(rf"{CUDA}@sync", text) else None
    return Call(text, label(typed) or "unnamed trial", package=package, assumptions=(UNSEEN_SIZE,))


def describe(session: Session, timed: Statement, typed: str) -> Call:
    """Describes a top-level call, given what it times and the text that is to name it."""
    code = timed.code.strip()
    session.check_named_sizes(code)
    local = set(targets(code)).difference(interpolated(code))  # `$a` is global even if `setup` assigns `a`.
    values = {name: session.value(name) for name in variables(code) if name not in local}
    arrays = {name: value for name, value in values.items() if isinstance(value, Array)}
    unknown = {name: value for name, value in values.items() if isinstance(value, Unknown)}
    about = [f"{name}: {each.dtype} {'x'.join(map(str, each.shape))}" for name, each in arrays.items()]
    if re.search(rf"\b(?:{MAKERS})\(|\bundef\b", code):  # The numbers may be the sizes of a new array.
        about += [f"{name}: {value}" for name, value in values.items() if isinstance(value, int)]

    packages = [
        each.package for each in values.values() if isinstance(each, Array | Unknown) and each.package
    ]
    if re.search(rf"{CUDA}@sync|@cuda\b", code) and (unknown or not arrays):
        packages.append(CUDA_JL)
    spellings = _spellings(code) if len(code) < 1000 else [""]
    matches = (form.fullmatch(each) for each in spellings for form in _SYNCHRONISED)
    waited = next((match[1] for match in matches if match), None)
    reduction = reduction_in(session, waited or spellings[-1])
    assumptions = [each for array in arrays.values() for each in array.assumptions]
    if any(map(session.is_assigned, unknown)):
        assumptions.append(UNSEEN_SIZE)
    if reduction and packages == [CUDA_JL] and not waited:
        assumptions.append(NOT_WAITED_FOR)
    return Call(
        timed.text.strip(),
        ", ".join([label(typed) or "unnamed trial", *about[:20]]),
        _inputs(session, timed, values),
        reduction,
        packages[0] if packages else None,
        bool(waited),
        tuple(dict.fromkeys(assumptions)),
    )


def _spellings(code: str) -> list[str]:
    """Returns the code without options and white space, and then also without parentheses around it all."""
    code = _OPTIONS.sub("", code)
    inner = [_OPTIONS.sub("", code[1:-1])] if code.startswith("(") and closing(code, 0) == len(code) else []
    return ["".join(each.split()) for each in [code, *inner]]


def reduction_in(session: Session, code: str) -> Reduce | None:
    """Returns our operator's problem, if the code is no more than that."""
    if not (match := _REDUCTION.fullmatch("".join(code.split()))):
        return None
    function, array, dimension = match[1], session.value(match[2] or match[3]), int(match[4])
    if session.is_redefined(function) or not isinstance(array, Array):
        return None
    if array.dtype != "float32" or not 1 <= dimension <= len(array.shape):
        return None
    # A column-major array is the row-major one with its axes reversed.
    return Reduce(array.shape[::-1], len(array.shape) - dimension, _FUNCTIONS[function])


def _inputs(session: Session, timed: Statement, values: dict[str, Hashable]) -> Hashable:
    """Gathers all that may decide the sizes: the variables, and the globals that the functions use."""
    code = timed.code.strip()
    if (reach := session.reach(timed.text)) is None:  # A string may hold a variable too.
        return object()
    others = {name: session.value(name) for name in reach if session.is_assigned(name)}
    inputs: list[Hashable] = [code, *(values | others).items()]
    inputs += [numbers for source in map(session.source, reach) if source and (numbers := _numbers(source))]
    if session.hidden_runs or (code.endswith("()") and not any(map(session.source, reach))):
        inputs.append(session.changes)  # A function that the log does not show may read any variable.
    if not any(isinstance(value, Array) for value in values.values()):  # The functions may make the arrays.
        inputs += [session.hidden_runs, *map(session.source, reach)]
        if not all(map(session.is_assigned, values)):  # This is an excerpt, and words may stand for code.
            inputs.append(session.remarks)
    return tuple(inputs)


@lru_cache(maxsize=4096)
def _numbers(source: str) -> frozenset[str]:
    """Returns the numbers in a function's code that may be sizes."""
    return frozenset(re.findall(r"(?<![\w.])\d[\d_]*+(?:e\d+)?(?!\.\d)", source)) - {"0", "1"}
