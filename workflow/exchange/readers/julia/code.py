"""Splits lines of Julia into top-level statements, and tells code from strings, comments and prose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# Julia allows primes, accents and most symbols in a name. The ranges that are left out hold its operators.
_LETTER = r"\w\u0300-\u036f\u2032-\u2037\u20d0-\u20ff\u2202\u2207\u221e\u2600-\u27bf\U0001f000-\U0001faff"
NAME = rf"(?!\d)[{_LETTER}](?:[{_LETTER}]|!(?!=)){{0,200}}+"
WHOLE_NAME = rf"(?<![{_LETTER}]){NAME}"
_OPENERS = "function|macro|let|for|while|if|begin|quote|try|struct|module|baremodule|do"
KEYWORDS = frozenset(
    f"{_OPENERS}|end|else|elseif|catch|finally|in|isa|where|as|using|import|export|const|global|local|return"
    "|mutable|abstract|primitive|type|true|false|nothing|undef".split("|")
)
_TOKEN = re.compile(
    r"""\#=?|"{3}|["()\[\]{};]|`[^`]{0,200}`|(?<![\w)\]}'])'(?:\\[^']{1,9}|\\'|[^\\])'"""
    rf"|(?<![{_LETTER}.:@])(?:{_OPENERS}|(?:abstract|primitive) type|end)(?![{_LETTER}!])"
)
_CLOSERS = {"#=": re.compile("#=|=#"), '"': re.compile(r'\\.|"'), '"""': re.compile(r'\\.|"{3}')}
_WORD = re.compile(rf"@?{NAME}")
_BRACKET_OR_EQUALS = re.compile(rf"[{_LETTER}!.}}]?\(|[)\[\]]|\.[-+*/^]?=|[=!]==?|(?<![<>])[<>]=|=>|=")
_PLAIN_START = re.compile(r"""[^@\["#(=]{0,200}""")
_TWO_WORDS = re.compile(r"\b(?=([A-Za-z]\w*+)[.:]? ([A-Za-z]\w*+|`))")
_CODE_START = re.compile(rf"""(?!\[ [A-Z]\w+:|[A-Z][a-z]++(?:[:.!]$|,[^=]*$| [a-z]))(?:{NAME}|[@(\["#])""")


@dataclass(frozen=True)
class Statement:
    text: str  # without comments
    code: str  # the same, with a blank for each character inside a string
    tail: str = ""  # what follows it on its line, if it has only one
    is_silenced: bool = False  # A semicolon keeps its value from being shown.
    is_whole: bool = True  # Its brackets and blocks match.


class Splitter:
    """Takes one line at a time, and holds the lines of a statement until it ends."""

    def __init__(self) -> None:
        self.quote = ""  # what opened the string or block comment that the next line starts in
        self._comments = self._brackets = self._blocks = 0
        self._text: list[str] = []
        self._code: list[str] = []
        self._lines = 0
        self._is_whole = True

    @property
    def is_open(self) -> bool:
        return bool(self._text)

    def take(self, line: str) -> tuple[list[Statement], str]:
        """Returns the statements that end on this line, and the line's comments."""
        statements, comments, at = [], list[str](), 0
        while at < len(line):
            if self.quote:
                at = self._take_quoted(line, at, comments)
                continue
            token = _TOKEN.search(line, at)
            self._add(line[at : token.start() if token else None])
            if not token or token[0] == "#":
                comments += [line[token.end() :]] if token else []
                at = token.start() if token else len(line)
                break
            at = token.end()
            if token[0] == ";" and not (self._brackets or self._blocks):
                statements += self._finish(line[token.start() : at + 200], is_silenced=True)
            else:
                self._take_token(token[0])
        if self._goes_on():
            self._add("\n")
            self._lines += self.is_open
        else:
            statements += self._finish(line[at : at + 200])
        return statements, " ".join(comments).strip()

    def cut(self) -> Statement | None:
        """Gives up on an unfinished statement. Its quotes may not be strings, so nothing is blanked."""
        text = "".join(self._text).strip()
        self._text, self._code, self.quote, self._is_whole = [], [], "", True
        self._comments = self._brackets = self._blocks = self._lines = 0
        return Statement(text, text, is_whole=False) if text else None

    def _goes_on(self) -> bool:
        if self._brackets or self._blocks or self.quote.startswith('"'):
            return True
        last = next((piece.rstrip() for piece in reversed(self._code) if piece.strip()), "")
        return last.endswith(tuple("=,+-*/\\^|&<>"))

    def _take_token(self, token: str) -> None:
        if token == "#=":
            self.quote, self._comments = token, 1
            return
        self._add(token, token[0] + " " * (len(token) - 2) + token[0] if token[0] in "`'" else token)
        if token[0] == '"':
            self.quote = token
        elif token in "([{":
            self._brackets += 1
        elif token in ")]}":
            self._is_whole &= self._brackets > 0
            self._brackets = max(self._brackets - 1, 0)
        elif token[0].isalpha() and not self._brackets:  # In brackets, `for` and `if` need no `end`.
            self._is_whole &= token != "end" or self._blocks > 0
            self._blocks = max(self._blocks + (-1 if token == "end" else 1), 0)

    def _take_quoted(self, line: str, start: int, comments: list[str]) -> int:
        """Takes a string or a block comment, and returns where it ends on this line."""
        closer = None
        for each in _CLOSERS[self.quote].finditer(line, start):
            self._comments += {"#=": 1, "=#": -1}.get(each[0], 0)
            if not self._comments and each[0][0] != "\\":
                closer = each
                break
        inside = line[start : closer.start() if closer else None]
        if self.quote != '"':  # A long string is mostly documentation.
            comments.append(inside)
        if self.quote != "#=":
            self._add(inside, " " * len(inside))
            self._add(closer[0] if closer else "")
        if closer:
            self.quote = ""
        return closer.end() if closer else len(line)

    def _add(self, text: str, code: str | None = None) -> None:
        is_blank = not text.strip()
        if text and not (is_blank and (not self._text or self._text[-1] == "\n")):
            self._text.append(text)
            self._code.append(code or text)

    def _finish(self, tail: str, is_silenced: bool = False) -> list[Statement]:
        text, code = "".join(self._text), "".join(self._code)
        tail = "" if self._lines else text[len(text.rstrip()) :] + tail
        statement = Statement(text.strip(), code.strip(), tail, is_silenced, self._is_whole)
        self._text, self._code, self._lines, self._is_whole = [], [], 0, True
        return [statement] if text else []


def split(text: str) -> list[Statement]:
    splitter = Splitter()
    statements = [each for line in text.split("\n") for each in splitter.take(line)[0]]
    return [*statements, rest] if (rest := splitter.cut()) else statements


def is_prose(line: str) -> bool:
    """Says whether a line cannot start a statement. A sentence's `if` or bracket must not open one."""
    if not _CODE_START.match(line):
        return True
    if re.match(r"(?:using|import) [A-Z.]", line):
        return False
    start = _PLAIN_START.match(line)
    pairs = _TWO_WORDS.findall(start[0]) if start and not line.endswith((" end", " end;")) else []
    return any(KEYWORDS.isdisjoint(pair) for pair in pairs)


def words(code: str) -> list[str]:
    """Lists the names, keywords and macros, each once."""
    return list(dict.fromkeys(_WORD.findall(code)))


def interpolated(text: str) -> list[str]:
    """Lists the names after a `$`, in a timed expression or in a string."""
    return re.findall(rf"\$\(?({NAME})", text)


def closing(code: str, start: int) -> int | None:
    """Returns the position after the parenthesis that closes the one at `start`."""
    depth = 0
    for each in re.compile("[()]").finditer(code, start):
        depth += 1 if each[0] == "(" else -1
        if not depth:
            return each.end()
    return None


def assigns(code: str) -> bool:
    return next(_assignments(code), None) is not None


def targets(code: str) -> list[str]:
    """Lists the names that the code assigns, alone or in a list such as `a, b = …`."""
    sides = (code[max(at - 100, 0) : at].rstrip(" )+-*/") for at in _assignments(code))
    lists = (re.split(f"[^{_LETTER}, ]", side)[-1] for side in sides)
    return [name for each in lists for item in each.split(",") for name in item.split()[-1:]]


def _assignments(code: str) -> Iterator[int]:
    """Yields the position of each `=` that is no comparison, broadcast or keyword argument."""
    in_call = [False]
    for each in _BRACKET_OR_EQUALS.finditer(code):
        token = each[0]
        if token.endswith(("(", "[")):
            in_call.append(len(token) > 1)
        elif token in ")]" and len(in_call) > 1:
            in_call.pop()
        elif token == "=" and not in_call[-1]:
            yield each.start()
