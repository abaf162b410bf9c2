"""Errors that a user sees as one message, without a traceback, and helpers that word any message."""

import difflib
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

INTERRUPTED = 130


class BenchbookError(Exception):
    """A fault of the environment, such as a full disk."""

    exit_status = 1


class InputError(BenchbookError):
    """The user's command or input is wrong. The message gives the file, the place and the cause."""

    exit_status = 2


class ModelChanged(BenchbookError):
    """A model is no longer the one that was planned. That is no fault of the cell, so it is not recorded."""


class Unfit(Exception):
    """A workload cannot be measured on this machine or in this number type, so its cells are skipped."""


class BadWorkload(Exception):
    """A user's workload file is at fault, so its cells fail. The message has its file and line."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Words the error for an unknown name. It suggests the nearest name, or else lists the choices."""
    by_lower = {each.lower(): each for each in known}
    if nearest := difflib.get_close_matches(name.lower(), by_lower, n=1):
        return f"unknown {kind} {name!r}; did you mean {by_lower[nearest[0]]!r}?"
    choices = list(by_lower.values())
    listed = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return f"unknown {kind} {name!r}; " + (f"the choices are {listed}" if choices else "there are none")


def counted(number: int, noun: str, grouped: bool = False) -> str:
    """Writes "1 point" or "1200 points", or with `grouped`, "1,200 points"."""
    return f"{number:{',' * grouped}} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Replaces the control codes with which text from a file or a record could steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


def wrapped(line: str) -> str:
    """Folds a line at its spaces, to the terminal's width or else to 80 columns."""
    indent = " " * (len(line) - len(line.lstrip()) + 2)
    width = shutil.get_terminal_size().columns
    return textwrap.fill(
        line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def notify(message: str) -> None:
    with suppress(OSError):  # A closed terminal must not cost a measurement.
        show_status("")
        print(printable(message), file=sys.stderr, flush=True)


def show_status(line: str) -> None:
    """Shows a passing detail. Only a terminal gets it, until the next line replaces it."""
    with suppress(OSError):
        if sys.stderr.isatty():
            print(f"\r\x1b[K{printable(line)[:79]}", end="\r", file=sys.stderr, flush=True)


@contextmanager
def exits_cleanly(say: Callable[[str], None] = notify) -> Iterator[None]:
    try:
        yield
    except BenchbookError as error:
        say(f"error: {error}")
        sys.exit(error.exit_status)
    except BrokenPipeError:
        sys.exit(BenchbookError.exit_status)
    except OSError as error:
        say(f"error: {error.filename or 'the system'}: {error.strerror or error}")
        sys.exit(BenchbookError.exit_status)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
