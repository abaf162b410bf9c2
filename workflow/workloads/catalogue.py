"""The built-in networks and operator suites, which are written in the same forms as a user's."""

from pathlib import Path

from ..base.document import read_document
from ..base.errors import unknown
from .network_file import read_network
from .sweeps import expand_operator
from .workload import Workload

NETWORKS = {path.stem: path for path in sorted(Path(__file__).with_name("networks").glob("*.yaml"))}
SUITES = {path.stem: path for path in sorted(Path(__file__).with_name("suites").glob("*.yaml"))}


def network(name: str) -> Workload:
    return read_network(_find("network", name, NETWORKS))


def suite(name: str) -> list[Workload]:
    document = read_document(_find("suite", name, SUITES))
    return [
        workload
        for index, entry in enumerate(document.data["operators"])
        for workload in expand_operator(document, ("operators", index), entry)
    ]


def find(name: str, known: dict[str, Path]) -> Path | None:
    """Finds a file whatever the case and separators of its name, as in AlexNet, VGG-A or darknet_gemm."""

    def bare(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    return next((path for each, path in known.items() if bare(each) == bare(name)), None)


def _find(kind: str, name: str, known: dict[str, Path]) -> Path:
    if path := find(name, known):
        return path
    raise ValueError(unknown(kind, name, known))
