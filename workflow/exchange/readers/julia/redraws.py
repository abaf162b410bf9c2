"""Recognises the input that Julia's prompt draws more than once, in the recording of a terminal."""

from collections import deque
from typing import Literal


class Redraws:
    """Each drawing is a bare prompt, followed by all the lines that have been typed at it so far."""

    def __init__(self) -> None:
        self._drawn: list[str] | None = None  # the lines since the last prompt, if that was bare
        self._due: deque[str] = deque()  # the lines of the drawing before, which this one has yet to repeat

    @property
    def is_drawing(self) -> bool:
        return bool(self._drawn)

    def take_prompt(self, is_bare: bool) -> None:
        self._due = deque((self._drawn or []) if is_bare else [])
        self._drawn = [] if is_bare else None

    def take(self, line: str) -> Literal["new", "repeated", "edited"]:
        if self._drawn is not None:
            self._drawn.append(line)
        if not self._due:
            return "new"
        if self._due.popleft() == line:
            return "repeated"
        self._due.clear()
        return "edited"
