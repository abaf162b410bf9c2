"""Cells as spreadsheets write them: numbers with either decimal mark or grouped digits, and placeholders."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may mean 1234 or 1.234.
_EITHER = "could have a decimal mark or grouped digits; write it with neither"
_ROUNDED = re.compile(r"\d[.,](\d+)E\+(\d\d)")  # A narrow column shows 1024 as 1.02E+03, and is saved so.
_OTHER_MARK = {".": ",", ",": "."}
# A number with this decimal mark, whose digits may be grouped by the other mark, a space or an apostrophe.
_WITH_POINT = {
    point: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{other} '\u2019]\d{{3}})+|\d*)(?:[{point}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for point, other in _OTHER_MARK.items()
}
# Unicode's own normal form would also turn 10³ into 103.
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_PLACEHOLDER = re.compile(
    r"[-–—?]{1,3}|NA|NULL|NaN|nan|<NA>|\\N|(?i:n/a|n\.a\.|#N/A|#NV)|#[A-Z/0]{3,12}[!?]|#{3,40}|Err:\d{3}"
)


def is_placeholder(cell: str) -> bool:
    """Says whether a cell stands for a missing value, as `-`, `N/A` and a spreadsheet's `#REF!` do."""
    return bool(_PLACEHOLDER.fullmatch(cell))


def narrow(text: str) -> str:
    """Replaces the full-width letters and digits of East Asian keyboards."""
    return text if text.isascii() else text.translate(_FULL_WIDTH)


@dataclass(frozen=True)
class Numbers:
    """How one table writes numbers. `point` is its decimal mark, or None if its numbers do not tell."""

    point: str | None
    assumptions: tuple[str, ...] = ()

    @classmethod
    def judge(cls, cells: Iterable[str], separator: str) -> "Numbers":
        """Finds the decimal mark from a table's times and rates. Cells that are no numbers have no say."""
        texts = [
            text for text in map(narrow, cells) if any(each.fullmatch(text) for each in _WITH_POINT.values())
        ]
        texts = [text for text in texts if text.strip(".,")]
        if certain := {mark for text in texts if (mark := _point_of(text))}:
            return cls(certain.pop() if len(certain) == 1 else None)
        marks = {mark for text in texts for mark in ".," if mark in text}
        if marks == {","} and separator == ";":
            return cls(",", ("the comma in a number such as 1,234 is a decimal comma",))
        if marks == {"."} and separator != ",":
            return cls(".", ("the point in a number such as 1.234 is a decimal point",))
        return cls(None if "," in marks else ".")

    def plain(self, text: str) -> str:
        """Returns the number as Python writes it. Anything else comes back as it is."""
        text = narrow(text)
        point = _point_of(text) or self.point
        if _AMBIGUOUS.fullmatch(text) and not point:
            raise ValueError(f"{text!r} {_EITHER}")
        if not _WITH_POINT[point := point or "."].fullmatch(text):
            return text
        return re.sub(rf"[{_OTHER_MARK[point]} '\u2019]", "", text).replace(",", ".")

    def size(self, text: str, separator: str) -> str:
        """Does what `plain` does for a whole number, and refuses one that may stand for another."""
        text, number = narrow(text), self.plain(text)
        if separator != "," and _AMBIGUOUS.fullmatch(text) and number.endswith(".000"):
            raise ValueError(f"{text!r} {_EITHER}")
        if separator == "," and re.fullmatch(r"0\d\d", text):
            raise ValueError(f"{text!r} may be the rest of a number with grouped digits, which needs quotes")
        if (short := _ROUNDED.fullmatch(text)) and len(short[1]) < int(short[2]):
            raise ValueError(f"{text!r} may have been rounded by a spreadsheet; write all its digits")
        return number


def _point_of(text: str) -> str | None:
    """Returns the decimal mark, if this number alone shows which it is."""
    marks = [char for char in text if char in ".,"]
    if not marks or _AMBIGUOUS.fullmatch(text):
        return None
    return _OTHER_MARK[marks[-1]] if marks.count(marks[-1]) > 1 else marks[-1]
