"""What a record says about its workload and its checks, as facts for `benchbook show`."""

from collections.abc import Iterable

from ...kernels.problems import Tensor, UserProblem
from ..records.schema import Check, Record
from ..records.work import unusual
from ..workloads.answers import ELEMENT_LIMIT
from ..workloads.definitions import definition_of

Facts = list[tuple[str, object]]


def workload_facts(record: Record) -> Facts:
    """A fact that does not apply to this kind of workload has no value."""
    cell, problem = record.cell, record.cell.problem
    if isinstance(problem, UserProblem):
        return [("workload", cell.workload), *_file_facts(problem), ("dtype", cell.dtype)]
    if problem.op == "other":
        shape = (f"batch {problem.batch}; " if problem.batch else "") + "not one that benchbook can run"
    else:
        shape = definition_of(problem).label()
    model = problem.model if problem.op == "network" else None
    return [
        ("workload", cell.workload + ("" if shape == cell.workload else f" ({shape})")),
        ("sequence length", cell.sequence_length),
        ("dtype", unusual(cell.dtype)),
        ("model", model and f"{model.name}, SHA-256 {model.sha256}"),
        ("operators", model and ", ".join(f"{count} {name}" for name, count in model.operators)),
    ]


def _file_facts(problem: UserProblem) -> Facts:
    outline = problem.outline
    return [
        ("module file" if problem.op == "module" else "file", f"{problem.file}, code {problem.code}"),
        ("keys", assignments(problem.keys)),
        *(("input", _tensor(each)) for each in (outline.inputs if outline else ())),
        *(("output", _tensor(each)) for each in (outline.outputs if outline else ())),
    ]


def assignments(pairs: Iterable[tuple[str, str]]) -> str:
    """Writes keys or params with their values as JSON, which tells the text "2" from the number."""
    return ", ".join(f"{key}={text}" for key, text in pairs)


def _tensor(tensor: Tensor) -> str:
    return f"{tensor.name}: {tensor.dtype} [{', '.join(map(str, tensor.shape))}]"


def check_facts(record: Record) -> Facts:
    """Gives the largest single error too where its limit is not that of a built-in float32 workload."""
    facts: Facts = []
    for check in record.repetitions[0].checks:
        facts.append((f"worst {check.kind}", _errors(check)))
        if check.max_error is not None and (check.max_limit or isinstance(record.cell.problem, UserProblem)):
            against = f"against a limit of {check.max_limit or ELEMENT_LIMIT:.1e}"
            facts.append(("worst element", f"off by {check.max_error:.1e} of the output's RMS, {against}"))
    return facts


def _errors(check: Check) -> str:
    if check.kind == "output" and check.max_error is None:  # Integers and booleans are right or wrong.
        allowed = f"{100 * check.limit:.3g}%" if check.limit else "none"
        return f"{100 * check.rel_error:.3g}% of the elements of {check.name} differ, and {allowed} may"
    return f"relative error {check.rel_error:.1e} in {check.name}, against a limit of {check.limit:.1e}"
