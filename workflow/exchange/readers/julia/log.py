"""Sorts the lines of a pasted Julia session, script or notebook into prompts, code, prose and output."""

import re
from dataclasses import dataclass

from .....kernels.problems import Shape
from ..text import NUMBER
from .answers import SHAPE, contradicts
from .arrays import shape_in
from .calls import MACRO, expectations, shown_name
from .code import Splitter, Statement, is_prose, split, targets
from .comments import Comments
from .outputs import ANY_OUTPUT, CHAIRMARKS, SOME_TIME, Outputs
from .pairing import Expected, Pairing
from .redraws import Redraws
from .session import ASSIGNMENT, Session

_MARGIN = re.compile(r"(?:> ?)+|\| ?")  # of a quotation or a table
_FENCE = re.compile(r"```|~~~|\.\. [\w-]+::")  # of Markdown or reStructuredText
_CELL = re.compile(r"In ?\[([\d *]{0,9})\]:? ?")
_OUT = re.compile(r"Out ?\[\d{0,9}\]:? ?")
_OTHER_PROMPT = re.compile(r"(?:\(\S{1,80}\) )?pkg>|shell>|help\?>")
_ERROR = re.compile(r"(?:\^C)*+(?:ERROR\b|\w*(?:Error|Exception|Mismatch):|DimensionMismatch\(|syntax: )")
_RESTART = re.compile(
    r"Documentation: https?://docs\.julialang|\| Version \d+\.\d+\.\d|^Julia has exited"
    r"|^(?:\S{0,80}(?: \S{1,80}){0,2} ?[$%>❯] )\S{0,80}\bjulia(?:\.exe|-[\d.]+)?(?: |$)"  # noqa: RUF001
)
_DOTS = r"(?:(?:\. ?){3,}+|…)"
_GAP = re.compile(
    rf"[#\[(< ]*+(?:{_DOTS}(?:[^.…]{{1,80}}{_DOTS}?)?|[- ]*+snip\w*+[- ]*+)[\])> ]*+"
    r"|#* ?[\[(<][\w ,]{0,60}\b(?:omitted|skipped|truncated)\b[\w ]{0,60}[\])>]"
)
_LISTING = re.compile(r"MethodInstance for |[│└]|\d+ [─┄]")  # as @code_warntype and the like print it
_LIST = re.compile(r"\d+-element ?(?:Array|Vector)\{N?Tuple")
_COMMENT_OR_STRING = re.compile(r'(?:^|[\s;)\]])#(?!\d+:)|\w\("')
_NUMBER = re.compile(r"(?!const |global )[^=(]++= ?(?:[\d, ]+|Float\d\d)")
_WORDS = re.compile(r"(?!\W*+(?:[Mm]emory|allocs|time|gctime)\b)\W*+[^\W\d]")  # but not those of a trial
_CLOSERS = {"#=": "=#", '"""': '"""'}


@dataclass(frozen=True)
class _Input:
    statement: Statement
    is_prompted: bool = False
    expected: tuple[Expected, ...] = ()


_NO_INPUT = _Input(Statement("", ""))


class Log:
    """Takes a log line by line. After `finish`, each of its `outputs` has its call, if that is proved."""

    def __init__(self) -> None:
        self.outputs = Outputs()
        self._session, self._splitter, self._pairing = Session(), Splitter(), Pairing()
        self._comments = Comments(self.outputs, self._pairing)
        self._redraws = Redraws()
        self._last = _NO_INPUT
        self._is_prompted = False  # The statement that is being read came after a prompt.
        self._has_printed = False  # Some code has had a word that prints.
        self._is_listing = False  # Code since the last prompt prints the compiler's form of a function.
        self._cell: int | None = None  # the number of the notebook cell that is being read
        self._aside = ""  # what opened the comment or string that holds a session of its own
        self._margin = ""  # what stood before the last prompt
        self._shapes: list[Shape] | None = None  # the list that is being printed
        self._typed_ahead: list[_Input] | None = None  # the code without a prompt since the last one
        self._assigned: set[str] = set()  # the names that the last prompt's own code assigned
        self._unread_numbers: list[str] = []  # the places of the calls of @belapsed that gave no output

    def take(self, place: str, raw: str) -> None:
        line, *prompted = " ".join(raw.split()).split("julia>")
        if line and (not prompted or ANY_OUTPUT.search(line)):
            self._take_unprompted(place, line.strip(), _indent(raw))
            line = ""
        margin = line.strip()[:200]
        for code in prompted:
            self._take_prompt(place, margin, code.removesuffix(" |").strip())

    def _take_unprompted(self, place: str, line: str, indent: int) -> None:
        self.outputs.count_mentions(line)
        inside, closer, line = line.rpartition(_CLOSERS.get(self._aside, "\n"))
        if closer and inside:
            self._take_line(place, inside.strip(), indent)
        if closer or (self._aside == "#" and not line.startswith("#")):
            self._leave_aside()
        self._take_line(place, _without_margin(line.removeprefix(self._margin).strip()), indent)

    def _take_line(self, place: str, line: str, indent: int) -> None:
        if cell := _CELL.match(line):
            self.start_cell(int(cell[1]) if cell[1].strip().isdecimal() else None)
            line = line[cell.end() :]
        if _FENCE.match(line) and not self._is_quoted:
            self._cut()
            self._pairing.pass_fence()
            self._typed_ahead = None
        elif out := _OUT.match(line):
            self._cut()
            self._take_printed(place, line[out.end() :], indent)
        elif line and self._take_printed(place, line, indent):
            self._redraws.take_prompt(is_bare=False)
        elif line:
            change = self._redraws.take(line)
            if change == "edited":  # What was taken as input was only a draft.
                self.end_input()
                self._session.forget_all()
            if change != "repeated":
                self._take_text(place, line)

    def take_output(self, place: str, raw: str) -> None:
        """Takes a line that is known not to be code."""
        self._cut()
        line = " ".join(raw.split())
        self.outputs.count_mentions(line)
        if ANY_OUTPUT.search(line):
            self._comments.add(self.outputs.take(place, line, _indent(raw)))
        else:
            self._check_answer(line)
            self._take_bare(place, line)

    def start_cell(self, number: int | None) -> None:
        self.end_input()
        if not number or number != (self._cell or 0) + 1:  # Other cells have run in between, or none has.
            self._session.forget_all()
        self._cell, self._is_prompted = number or 0, False

    def fail(self) -> None:
        """Takes an error, which any statement since the last prompt may have raised."""
        self._cut()
        self._pairing.finish(by_error=True)
        self._session.forget(self._assigned | self._session.take_recent())
        self._session.take_recent()
        self._assigned = set()

    def finish(self) -> None:
        self.end_input()
        for place in self._unread_numbers:
            self.outputs.pass_over(place, "a call of @belapsed whose own value is not shown on the next line")

    @property
    def _is_quoted(self) -> bool:
        return self._splitter.quote in ("#=", '"""')

    def _take_prompt(self, place: str, before: str, code: str) -> None:
        if not self._aside and (self._is_quoted or before.startswith("#")):
            self._aside = self._splitter.quote if self._is_quoted else "#"
            self._splitter.cut()
            self._session.forget_all()
        elif self._aside == "#" and not before.startswith("#"):
            self._leave_aside()
        self._margin = before
        if not self._redraws.is_drawing:
            self._cut()
        self._redraws.take_prompt(is_bare=not code)
        if not code:  # The input for this prompt was echoed earlier, or is drawn below it.
            return
        if _is_output(code):
            self.end_input()
            self._take_unprompted(place, code, 0)
            return
        self._undo_echo(code)
        self.end_input()
        self._cell, self._is_prompted, self._typed_ahead = None, True, []
        self._take_code(place, code)

    def _undo_echo(self, code: str) -> None:
        """Takes back what was typed ahead if the prompt repeats it, for then it has not run yet."""
        ahead = self._typed_ahead or []
        repeated = {each.text for each in split(code)} if ahead else set()
        if any(each.statement.text.partition("\n")[0] in repeated for each in ahead):
            self._session.forget(self._session.take_recent())
            for expected in reversed([expected for each in ahead for expected in each.expected]):
                self._pairing.withdraw(expected)

    def end_input(self) -> None:
        """Says that all input so far has finished, and has printed what it will."""
        self._cut()
        self._pairing.finish()
        self._comments.clear()
        self.outputs.end_trial()
        self._session.take_recent()
        self._last, self._assigned, self._typed_ahead = _NO_INPUT, set(), None
        self._is_listing = False

    def _leave_aside(self) -> None:
        self.end_input()
        self._session.forget_all()
        self._aside = self._margin = ""

    def _take_printed(self, place: str, line: str, indent: int) -> bool:
        """Takes a line if Julia or a shell printed it, and says whether it did."""
        shapes, self._shapes = self._shapes, None
        if self._is_quoted or line.startswith("#"):
            return False
        if _is_output(line):
            self._cut()
            self._comments.add(self.outputs.take(place, line, indent), is_doubtful=bool(MACRO.search(line)))
        elif _ERROR.match(line):
            self.fail()
        elif _RESTART.search(line):
            self._cut()
            self._session.restart()
        elif self._is_listing and _LISTING.match(line):
            return True
        elif self._splitter.is_open:
            return False
        elif _OTHER_PROMPT.match(line):
            self.end_input()
        elif _GAP.fullmatch(line):
            self._session.forget_all()
        elif _LIST.match(line):
            self._start_list()
        elif shapes is not None and (shape := SHAPE.fullmatch(line)):
            shapes.append(shape_in(shape[1]))
            self._shapes = shapes
        else:
            self._check_answer(line)
            return self._is_answer(line) or self._take_bare(place, line)
        return True

    def _is_answer(self, line: str) -> bool:
        """Says whether the line is Julia's answer to a definition or to `@show`, which looks like code."""
        macro, _, shown = self._last.statement.text.partition(" ")
        is_shown = self._last.is_prompted and macro == "@show" and line.startswith(f"{shown} = ")
        return is_shown or line.endswith((" method)", " methods)"))

    def _start_list(self) -> None:
        code = self._last.statement.code
        is_named = self._last.is_prompted or ASSIGNMENT.match(code)
        self._shapes = []
        self._session.list_shapes((shown_name(code) or code) if is_named else None, self._shapes)

    def _take_bare(self, place: str, line: str) -> bool:
        """Takes a lone time or number, which has a meaning only after the call that gives it."""
        is_chairmarks = self._last.statement.code.startswith(("@b ", "@be "))
        if is_chairmarks and SOME_TIME.match(line) and not self._pairing.awaited("btime"):
            self.outputs.pass_over(place, CHAIRMARKS)
            return True
        if self._comments.take_trimmed(place, line) or SOME_TIME.fullmatch(line):
            return True
        awaited = self._pairing.awaited("belapsed")
        if awaited and awaited.call and awaited in self._last.expected[-1:] and re.fullmatch(NUMBER, line):
            self._comments.add([self.outputs.short(place, "belapsed", f"{line} s")])
            del self._unread_numbers[-1:]
            return True
        return False

    def _check_answer(self, line: str) -> None:
        """Forgets all sizes if Julia prints another than the last statement should give."""
        call = next((each.call for each in self._last.expected[-1:] if each.kind == "btime"), None)
        if call and self._pairing.calls("btime") > 1:  # The answer may be that of an earlier call.
            return
        if contradicts(line, self._session, self._last.statement.code, call):
            self._session.forget_all()
            if call:
                self._pairing.doubt("btime")

    def _take_text(self, place: str, line: str) -> None:
        if self._splitter.is_open or self._splitter.quote or not is_prose(line):
            self._take_code(place, line)
            return
        if "=" in line:
            self._session.forget(targets(line))
        if "!(" in line or "include(" in line:
            self._session.run(line)
        self._session.remarks += bool(_WORDS.match(line))
        self._session.hear(line)
        self._comments.take_prose(place, line)

    def _take_code(self, place: str, line: str) -> None:
        if not self._splitter.is_open and not self._is_quoted and _GAP.fullmatch(line):
            self._session.forget_all()
        statements, comment = self._splitter.take(line)
        self._session.hear(comment)
        for statement in statements:
            self._follow(statement)
            self._unread_numbers += [place] * ("@belapsed" in statement.code)
        if self._is_prompted and not self._splitter.is_open:
            self._is_prompted, self._assigned = False, self._session.take_recent()
        code = line.partition("#")[0] if not self._is_quoted else ""
        if self._splitter.is_open and not self._is_quoted:
            self._comments.take_inner_line("" if comment else code)
        if comment:
            self._session.remarks += bool(_WORDS.match(comment))
            self._check_answer(comment.removeprefix("=> "))
            self._comments.take(place, comment, code, self._last.expected if statements else ())

    def _follow(self, statement: Statement) -> None:
        last = self._last
        if last.is_prompted and not self._is_prompted and last.statement == statement:
            self._last = _Input(statement, False, last.expected)
            return  # Some terminals repeat each input.
        if self._cell is not None:  # A cell shows only the value of its last statement.
            for each in last.expected:
                if each.call and not each.is_sure:
                    self._pairing.withdraw(each)
        self._last = _Input(statement, self._is_prompted, tuple(expectations(self._session, statement)))
        self._comments.follow(self._last.expected)
        self._doubt_number(statement)
        self._is_listing |= "@code_" in statement.code
        if self._typed_ahead is not None and not self._is_prompted:
            self._typed_ahead.append(self._last)

    def _doubt_number(self, statement: Statement) -> None:
        """Forgets `n = 5` if it may be a line that earlier code has printed."""
        may_be_output = not self._is_prompted and (self._has_printed or self._typed_ahead is not None)
        if may_be_output and not statement.is_silenced and _NUMBER.fullmatch(statement.code):
            self._session.forget(targets(statement.code))
        self._has_printed |= bool(re.search("print|show|@info", statement.code))

    def _cut(self) -> None:
        if not self._is_quoted and (statement := self._splitter.cut()):
            self._follow(statement)
        self._is_prompted = False


def _is_output(line: str) -> bool:
    found = ANY_OUTPUT.search(line)
    return bool(found and not _COMMENT_OR_STRING.search(line, 0, found.start()))


def _indent(raw: str) -> int:
    return len(raw) - len(raw.lstrip(" \t#>|"))


def _without_margin(line: str) -> str:
    if (margin := _MARGIN.match(line)) and not line.startswith("|>"):
        return line[margin.end() :].removesuffix(" |" if "|" in margin[0] else "").strip()
    return line
