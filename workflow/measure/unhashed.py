"""Warns of local code that a user's engine has loaded, and that its snapshot lacks."""

import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from ..records.caveats import Caveat, Kind
from .messages import Task


def unhashed_code(task: Task, code: Path, loaded_before: set[str]) -> tuple[Caveat, ...]:
    """Finds what planning could not see: modules that are imported by name, and libraries loaded by path."""
    if not (code / "user").is_dir():
        return ()
    from ..engines.user_code import is_local  # It is slow to import, and only users' engines need it.

    modules = [getattr(sys.modules.get(name), "__dict__", {}) for name in set(sys.modules) - loaded_before]
    files = {Path(file) for module in modules if isinstance(file := module.get("__file__"), str)}
    known = {path.resolve() for path in task.user_files.values()}
    names = sorted(
        {
            file.name
            for file in (*files, *_libraries(task))
            if file.is_file() and is_local(file) and file.resolve() not in known
        }
    )
    remedy = "so editing it will not re-measure; import it plainly, or list it under `depends`"
    detail = f"the engine imports {', '.join(names[:5])} indirectly, {remedy}"
    return (Caveat(Kind.UNHASHED_CODE, detail),) if names else ()


def _libraries(task: Task) -> Iterator[Path]:
    """Lists the shared libraries in the user's folders that were built before this worker started.

    Today's code may have built one from the sources under its `depends`. Only Linux lists them all.
    """
    if sys.platform != "linux" or (task.user_folder and task.cell.engine.depends):
        return
    folders = [each.resolve() for each in (Path.cwd(), task.user_folder) if each]
    environment, process = Path(sys.prefix).resolve(), psutil.Process()
    for path in (Path(each.path) for each in process.memory_maps()):
        is_users = any(map(path.is_relative_to, folders)) and not path.is_relative_to(environment)
        if (
            is_users
            and ".so" in path.suffixes
            and path.is_file()
            and path.stat().st_mtime < process.create_time()
        ):
            yield path
