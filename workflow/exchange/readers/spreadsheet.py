"""Numbers as spreadsheets write them, with either decimal mark and with grouped digits."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may mean 1234 or 1.234.
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark} ']\d{{3}})+(?!\d)") for mark in ".,"}
_OTHER_MARK = {".": ",", ",": "."}


@dataclass(frozen=True)
class Numbers:
    """How one table writes numbers. `point` is its decimal mark, or None if its numbers do not tell."""

    point: str | None
    assumptions: tuple[str, ...] = ()

    @classmethod
    def judge(cls, cells: Iterable[str], separator: str) -> "Numbers":
        texts = [cell for cell in cells if re.fullmatch(r"[-+\d.,' eE]{1,60}", cell)]
        if certain := {mark for text in texts if (mark := _point_of(text))}:
            return cls(certain.pop() if len(certain) == 1 else None)
        marks = {mark for text in texts for mark in ".," if mark in text}
        if marks == {","} and separator == ";":
            return cls(",", ("the comma in a number such as 1,234 is a decimal comma",))
        if marks == {"."} and separator == ";":
            return cls(".", ("the point in a number such as 1.234 is a decimal point",))
        return cls(None if "," in marks else ".")

    def plain(self, text: str) -> str:
        """Returns the number as Python writes it. Anything else comes back as it is."""
        text = unicodedata.normalize("NFKC", text[:1000])
        point = _point_of(text) or self.point
        if not point and _AMBIGUOUS.fullmatch(text):
            raise ValueError(f"{text!r} could have a decimal mark or grouped digits; write it with neither")
        if whole := _GROUPED[_OTHER_MARK[point or "."]].match(text):
            text = re.sub(r"[., ']", "", whole[0]) + text[whole.end() :]
        return text.replace(",", ".") if point == "," else text


def _point_of(text: str) -> str | None:
    """Returns the decimal mark, if this number alone shows which it is."""
    marks = [char for char in text if char in ".,"]
    if not marks or _AMBIGUOUS.fullmatch(text):
        return None
    return _OTHER_MARK[marks[-1]] if marks.count(marks[-1]) > 1 else marks[-1]
