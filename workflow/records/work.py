"""What makes two records' times those of the same work."""

from typing import NamedTuple

from ...kernels.problems import UserProblem
from .schema import Record

USUAL_DTYPE = "float32"  # Views leave this type unnamed, and assume it for an import that states none.


class Work(NamedTuple):
    workload_id: str  # This covers the sequence length, and a workload file's code and keys.
    batch_size: int | None
    dtype: str
    function: str | None  # One workload file under two names times two functions of a user's engine.


def work_of(record: Record) -> Work:
    cell = record.cell
    function = cell.problem.function if isinstance(cell.problem, UserProblem) else None
    return Work(cell.workload_id, cell.batch_size, record.dtype or USUAL_DTYPE, function)


def unusual(dtype: str | None) -> str | None:
    """Returns the type if a view must name it."""
    return None if dtype == USUAL_DTYPE else dtype


def title_of(record: Record) -> str:
    """Names the work. Unlike the cell's own title, this has the type that an import states."""
    title, dtype = record.cell.title, unusual(record.dtype)
    return f"{title}, {dtype}" if record.imported and dtype and dtype not in title else title
