"""Masks this machine's paths, host name and login in text that a record will share."""

import getpass
import re
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from ...kernels.cache import cache_root
from ..base.files import PACKAGE

_CONTROL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# A path from the root or from a folder, also after a compiler's -I or -L. Paths in installed packages are
# left out, since `torch/cuda` has nothing to do with a host called cuda.
_PATH = re.compile(r"(?:(?<![\w>/])|(?<=-[IL]))(?:<tmp>|<python>(?!/lib)|~|\.\.?)?/[^\s:'\"]+")
_LABEL = (
    r"(?i:(?<![a-z])(?:user|(?:user|host|log|node) ?name|login|owner|owned by|host|nodelist|addr|address))"
)
# The words that accounts and machines are often called, and that error messages use too.
_WORDS = re.compile(
    "admin|ai|app|arm|array|base|batch|bench|benchmark|bin|box|build|builder|cache|ci|client|cloud|cluster|"
    "code|compute|container|core|cpu|cuda|data|debian|debug|default|desktop|dev|develop|device|do|docker|dot|"
    "engine|error|float|gemm|generic|git|gpu|graph|guest|home|host|index|input|intel|job|kernel|lab|laptop|"
    "layer|linux|local|log|login|machine|main|mark|master|matrix|max|me|mean|memory|min|model|native|net|"
    "network|nobody|node|numba|numpy|nvidia|operator|output|pi|python|root|run|runner|runtime|sandbox|server|"
    "service|shape|share|shared|square|stream|sum|sys|system|target|tensor|test|tests|thread|torch|train|"
    "triton|ubuntu|user|value|vector|vm|will|work|worker"
)


def scrub(text: str, *folders: Path) -> str:
    """Makes a log or a message fit to share. A name that is also a word stays where it reads as a word."""
    text, masks = _without_paths(text, folders), _masks()
    for name, mask in masks.items():
        text = _where_it_is_a_name(text, name, mask)
        if not _WORDS.fullmatch(name.lower()):
            text = re.sub(rf"(?<![\w<]){re.escape(name)}(?!\w)", mask, text)
    return "\n".join(_if_only_names(line, masks) for line in text.split("\n"))


def scrub_variable(variable: str, value: str) -> str:
    """Makes a variable's value fit to share. `NUMBA_CPU_NAME=znver3` stays, even on a host of that name."""
    text = f"{variable}={_without_paths(value, ())}"
    for name, mask in _masks().items():
        text = _where_it_is_a_name(text, name, mask)
    return text.partition("=")[2]


def _without_paths(text: str, folders: tuple[Path, ...]) -> str:
    text = _CONTROL_CODES.sub("", text)
    places = {
        Path(tempfile.gettempdir()): "<tmp>",
        Path.home(): "~",
        Path.cwd(): ".",
        cache_root(): "<cache>",
        PACKAGE: "<benchbook>",
        Path(sys.base_prefix): "<python>",
        Path(sys.prefix): "<env>",
    } | dict.fromkeys(folders, "<engine>")
    for place in sorted(places, key=lambda place: -len(str(place))):
        if place.parent != place:
            text = re.sub(
                rf"(?:(?<![\w.>~])|(?<=-[IL])){re.escape(str(place))}(?![\w-])", places[place], text
            )
    return text


def _masks() -> dict[str, str]:
    """Maps the host's full and short names, and the login, to what stands for each."""
    masks = {socket.gethostname(): "<host>", socket.gethostname().split(".")[0]: "<host>"}
    with suppress(OSError, KeyError):
        masks[getpass.getuser()] = "<login>"
    return {name: mask for name, mask in masks.items() if len(name) > 1}


def _where_it_is_a_name(text: str, name: str, mask: str) -> str:
    """Masks the name in a path, in an address such as user@host, and after a label such as `user:`."""
    word = re.escape(name)
    part = re.compile(rf"(?<![^\W_]|<){word}(?![^\W_])")  # PyTorch has a folder torchinductor_LOGIN.
    text = _PATH.sub(lambda path: part.sub(mask, path[0]), text)
    before = rf"(?<=[\w>])@|~|id=\d+\(|{_LABEL}['\"]?[ :=]{{1,3}}['\"]?"
    text = re.sub(rf"({before}){word}(?![\w-])", rf"\1{mask}", text)
    return re.sub(rf"(?<![\w.<]){word}(?=@[\w<])", mask, text)


def _if_only_names(line: str, masks: dict[str, str]) -> str:
    """Masks the names in a line that has nothing but names and paths, as `whoami` prints one."""
    if all(word in masks or word.startswith(("<", "/", "~", "./")) for word in line.split()):
        return re.sub(r"\S+", lambda word: masks.get(word[0], word[0]), line)
    return line
