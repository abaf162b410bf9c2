"""benchbook init"""

import keyword
import re
import sys
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from ..base.errors import InputError
from ..base.files import PACKAGE, write_whole

_GRID, _PLATFORM = "config/config.yaml", "platforms/local.yaml"
_STARTERS = Path(__file__).with_name("starters")
_TAKEN = {"np", "numpy", "numba", "scipy", "torch", "benchbook", *sys.stdlib_module_names}


def init(
    workload: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Write a workload NAME.py, an engine for it, and their grid."),
    ] = None,
) -> None:
    """Write a commented grid and a platform file into this folder."""
    if workload is not None:
        _start_workload(workload.removesuffix(".py"))
        return
    _write({name: (PACKAGE / name).read_bytes() for name in (_GRID, _PLATFORM)})
    print(f"Edit {_GRID}, then measure it with `benchbook run`.")


def _start_workload(name: str) -> None:
    function = name.replace("-", "_")
    if (
        not re.fullmatch(r"[^\W\d][\w-]{0,99}", name)
        or not function.isidentifier()
        or keyword.iskeyword(function)
    ):
        raise InputError(f"--workload takes a name that a Python function could have, not {name!r}")
    if name in _TAKEN:
        raise InputError(
            f"a file {name}.py would hide the module of that name; choose another, such as my_{name}"
        )
    file, engine = f"{name}.py", f"{function}_mine.py"
    # The folder's default grid needs no option to run. If there is one already, it is left as it is.
    is_taken = Path(_GRID).exists() and file.encode() not in Path(_GRID).read_bytes()
    grid = f"config/{name}.yaml" if is_taken else _GRID
    words = {"function": function, "file": f"../{file}", "engine": f"../{engine}"}
    starters = {file: "workload.py.txt", engine: "engine.py.txt", grid: "grid.yaml.txt"}
    texts = {path: (_STARTERS / each).read_text(encoding="utf-8") for path, each in starters.items()}
    _write({path: Template(text).substitute(words).encode() for path, text in texts.items()})
    option = f" --configfile {grid}" if is_taken else ""
    print(f"Measure them as they are with `benchbook run{option}`. Then make {file} and {engine} your own.")


def _write(files: dict[str, bytes]) -> None:
    for name, content in files.items():
        if Path(name).exists():
            print(f"kept {name}, which is already there")
        else:
            write_whole(Path(name), content)
            print(f"wrote {name}")
