"""The page's JavaScript libraries, taken from the wheels that carry them. Neither package is imported."""

import re
from dataclasses import dataclass
from typing import Any

from ...base.errors import BenchbookError
from .wheels import carrier


@dataclass(frozen=True)
class Library:
    name: str
    script: str
    style: str
    notice: str


def charts() -> Library:
    script = _read("plotly", "package_data/plotly.min.js")
    return Library("plotly.js", script, "", _licence("plotly"))


def tables() -> Library:
    """Turns the module in which itables bundles DataTables into a script, by making its export a global."""
    module = _read("itables", "html/dt_bundle.js")
    export = re.search(r"export\s*\{[^}]*?([\w$]+) as jQuery\b[^}]*\};?", module)
    if not export:
        raise BenchbookError("this version of itables has no DataTables that the page can use; install 2.9")
    body = f"{module[: export.start()]};window.DataTable={export[1]}.fn.dataTable;{module[export.end() :]}"
    credit = "DataTables © SpryMedia Ltd and jQuery © OpenJS Foundation, both under the MIT licence."
    return Library(
        "DataTables",
        f'(()=>{{"use strict";{body}\n}})()',
        _read("itables", "html/dt_bundle.css"),
        f"{credit} As bundled by itables:\n\n{_licence('itables')}",
    )


def _read(package: str, path: str) -> str:
    file: Any = carrier(package).locate_file(f"{package}/{path}")
    if not file.exists():
        raise BenchbookError(f"the page needs {path} from the package {package}; install the extra page")
    return str(file.read_text(encoding="utf-8"))


def _licence(package: str) -> str:
    about = carrier(package)
    names = about.metadata.get_all("License-File") or ()
    texts = (about.read_text(f"licenses/{name}") or about.read_text(name) for name in names)
    return "\n".join(filter(None, texts)) or f"{package} is under the MIT licence."
