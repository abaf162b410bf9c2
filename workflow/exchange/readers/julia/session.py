"""Follows what the names of a Julia session hold, as far as the log proves it.

A few kinds of statement are understood: an assignment to names, a definition, an import, and an expression
that assigns nothing. Any other makes the session forget every variable that it mentions.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from .....kernels.problems import Shape
from .arrays import Array, Evaluator, gpu_package, shape_in
from .code import KEYWORDS, NAME, WHOLE_NAME, Statement, assigns, closing, interpolated, words

ASSIGNMENT = re.compile(rf"({NAME}) ?=(?![=>])\s?")

_MOST_WORDS = 2000  # The search through the functions that a statement may call stops after so many words.
_QUALIFIED = rf"(?:@[\w.]{{1,40}} ){{0,4}}(?P<block>function |macro )?(?:\w{{1,40}}\.){{0,4}}(?P<name>{NAME})"
_RESULT_TYPE = r"(?: ?::[^=\s]{1,80})?(?: where [^=\n]{1,80})? ?=(?![=>])"
_DEFINITION = re.compile(rf"{_QUALIFIED}(?:\{{[^()\n]{{0,80}}\}})?(?=\()")
_ANY_DEFINITION = re.compile(
    rf"\bfunction (?:\w+\.)*+({NAME})|({WHOLE_NAME})\((?=[^\n]{{0,200}}?\){_RESULT_TYPE})"
)
# A number, a module, or a name with the marks around it that show it to be no variable.
_USE = re.compile(
    rf"\d[\d_.]*+(?:[ef]-?\d+)?|(?<![\w.])[A-Z]\w*+(?=\.(?:@|\w++!?\())|([@.]?)({NAME})(\.?\()?"
)
_PART_ASSIGNMENT = re.compile(rf"({NAME})(?:\[[^=\]]{{0,200}}\]|\.\w+)++ ?[-+*/]?=(?!=)")
_LIST_ASSIGNMENT = re.compile(rf"((?:{NAME}, ?){{1,15}}{NAME}) ?= ?(.{{1,300}})")
# A size in words, as in "a 30x40 matrix". Julia's own heading of an array has a type after it.
_NAMED_SIZE = re.compile(
    r"(?<![\w.])[1-9]\d{0,11}+(?:(?:[x×]| [x×] |[ -]by[ -])\d{1,12}+){1,15}+(?! [\w.]{1,40}[{(]| DataFrame)"
)
_TYPE = re.compile(r"(?:mutable )?struct |(?:abstract|primitive) type ")
_BUILT_IN = re.compile(r"(?:Float|U?Int|ComplexF)\d*|Bool|CUDA|Base|pi|π")
_USUAL_IMPORT = re.compile(r"\w+ (?:Base|Statistics|Random|BenchmarkTools)(?: ?:[^.]*|\.\w+)")
_HARMLESS_MACRO = re.compile(
    r"@(?:b(?:enchmark(?:able)?|timed?|elapsed|allocat\w+|profile|e)?|timed?|elapsed|allocated|show|info|test"
    r"|assert|sync|cuda|views?|inbounds|simd|fastmath|profile|which|code_\w+|printf)"
)
_RUNS_HIDDEN_CODE = {"include", "includet", "include_string", "eval", "evalfile", "@eval", "@load"}
_RESTARTS = {"exit", "quit", "workspace"}
_RESIZES = re.compile(
    r"(?:push(?:first)?|pop(?:first|at)?|(?:un)?shift|append|prepend|insert|delete(?:at)?|keepat|splice|resize"
    r"|empty|filter|unique|union|intersect|setdiff|symdiff|copy|merge|setindex|setfield|setproperty)!"
)
_KEEPS_SIZE = re.compile(
    r"(?:fill|randn?|sort|reverse|shuffle|copyto|[lr]?mul|ldiv|map|broadcast|sum|seed|tune)!"
)
_PRINTS = {"display", "show", "print", "println", "size", "typeof", "sum", "synchronize"}


@dataclass(frozen=True)
class Unknown:
    """A value that the log does not show. Two are equal only if nothing can have changed in between."""

    since: int  # the session's step at which it last may have changed
    package: str | None = None


class Session:
    def __init__(self) -> None:
        self.hidden_runs = 0  # how often code has run that the log does not show
        self.remarks = 0  # how many lines of comment or prose there have been
        self.changes = 0  # how often a variable may have got another value, except from a timing macro
        self._step = self._forgotten_at = self._resized_at = 0
        self._values: dict[str, tuple[Hashable, int]] = {}  # each with the step that assigned it
        self._shared: set[str] = set()  # names whose value another name may hold too
        self._uses: dict[str, list[list[str]]] = {}  # for each function, the words in each of its methods
        self._sources: dict[str, str] = {}
        self._recent: set[str] = set()
        self._named: dict[Shape, int] = {}  # the sizes in words since the last timed call, with their steps
        self._made: set[Shape] = set()  # the sizes of the arrays that were assigned in the same stretch
        self._list: tuple[str | None, Sequence[Shape]] = (None, ())

    def value(self, name: str) -> Hashable:
        if name == "ans":  # Every statement at a prompt assigns it.
            self.bind(name)
        value, step = self._values.get(name, (None, -1))
        if step < self._forgotten_at:
            return Unknown(self._forgotten_at)
        if name in self._shared and step < self._resized_at and _can_resize(value):
            return Unknown(self._resized_at)
        return value

    def is_assigned(self, name: str) -> bool:
        return name in self._values

    def source(self, function: str) -> str | None:
        """Returns the code that last defined the function, if the log has any."""
        return self._sources.get(function)

    def is_redefined(self, name: str) -> bool:
        """Says whether the log gives a function's name a meaning of its own."""
        return name in self._sources or name in self._values

    def reach(self, code: str) -> list[str] | None:
        """Lists the words in the code and in the functions that it may call, or None if they are too many."""
        found = words(code)
        seen, budget = set(found), _MOST_WORDS
        for word in found:
            for used in chain.from_iterable(self._uses.get(word, ())):
                if not (budget := budget - 1):
                    return None
                if used not in seen:
                    seen.add(used)
                    found.append(used)
        return found

    def follow(self, statement: Statement) -> None:
        code = re.sub("^(?:const|global) (?=[^=]{1,200}=)", "", statement.code)
        if not statement.is_whole:
            self._lose_track(code)
            if "end" in words(code):  # What came before may have been the inside of a block.
                self.forget_all()
        elif re.match(r"(?:using|import) ", code):
            self._import(code)
        elif is_definition(code):
            self._define(code, statement.text)
        elif (target := ASSIGNMENT.match(code)) and _only_reads(code[target.end() :]):
            self._assign(target[1], code[target.end() :])
        elif values := self._listed_values(code):
            for name, value in values.items():
                self._give(name, value)
        elif (part := _PART_ASSIGNMENT.match(code)) and _only_reads(code[part.end() :]):
            self.run(code)
            self._list = (None, ())
            if not isinstance(self.value(part[1]), Array):
                self._resize([part[1]])
                self._shared.update(variables(code))
        elif _only_reads(code):
            self.run(code)
            if self.hidden_runs and (call := _DEFINITION.match(code)) and self._is_foreign(call["name"]):
                self.forget_all()  # An included function that is called for its effect may assign any global.
        else:
            self._lose_track(code)

    def run(self, code: str, is_timed: bool = False) -> None:
        """Allows for what the functions that the code calls may do."""
        reach = self.reach(code)
        if reach is None or not _RUNS_HIDDEN_CODE.isdisjoint(reach):
            self.hidden_runs += 1
            self.forget_all()
        elif not _RESTARTS.isdisjoint(reach) and code.endswith("()"):
            self.restart()
        elif "global" in reach:
            self.forget(each for each in reach if self.is_assigned(each) or each not in self._sources)
        elif changers := [each for each in reach if each.endswith("!")]:
            self._list = (None, ())
            # Timed code runs many times over, so an unknown function in it is taken to keep its sizes.
            unknown = (each for each in changers if not (_KEEPS_SIZE.fullmatch(each) or self.source(each)))
            if any(map(_RESIZES.fullmatch, changers)) or (not is_timed and any(unknown)):
                self._resize([*variables(code), *filter(self.is_assigned, reach)])

    def bind(self, name: str, value: Hashable = None, package: str | None = None) -> None:
        self._step += 1
        self._values[name] = (value or Unknown(self._step, package), self._step)
        self._recent.add(name)
        if name == self._list[0]:
            self._list = (None, ())

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._give(name, None)

    def hear(self, remark: str) -> None:
        """Takes prose or a comment, which may name the size of the data that is timed next."""
        for size in _NAMED_SIZE.findall(remark):
            self._step += 1
            self._named[shape_in(size)] = self._step

    def check_named_sizes(self, timed: str) -> None:
        """Takes a size in words as a gap in the log, unless the timed code's or a new array has that size."""
        shapes = {each.shape for each in map(self.value, variables(timed)) if isinstance(each, Array)}
        steps = [step for size, step in self._named.items() if size not in shapes and size not in self._made]
        if shapes and steps:
            self._forgotten_at = max(self._forgotten_at, *steps)
        self._named, self._made = {}, set()

    def forget_all(self) -> None:
        self._forgotten_at = self._step = self._step + 1
        self._list = (None, ())

    def restart(self) -> None:
        self.forget_all()
        self._values, self._shared, self._uses, self._sources = {}, set(), {}, {}
        self._recent = set()

    def take_recent(self) -> set[str]:
        """Returns the names that were assigned since this was last asked."""
        recent, self._recent = self._recent, set()
        return recent

    def list_shapes(self, name: str | None, shapes: Sequence[Shape]) -> None:
        """Takes a printed list of shapes. If its name is not known, the first name to be indexed gets it."""
        self._list = (name, shapes)

    def _shapes_in(self, name: str) -> Sequence[Shape]:
        if self._list[0] is None and not self.is_assigned(name):
            self._list = (name, self._list[1])
        return self._list[1] if self._list[0] == name else ()

    def _evaluate(self, code: str) -> Hashable:
        is_plain = not any(map(self.is_redefined, set(words(code)).difference(variables(code))))
        return Evaluator(self.value, self._shapes_in).value(code) if is_plain else None

    def _listed_values(self, code: str) -> dict[str, Hashable]:
        """Understands `m, n = 3, 4`, if each value is known and is not another variable's."""
        if not (listed := _LIST_ASSIGNMENT.fullmatch(code)):
            return {}
        names, parts = re.split(", ?", listed[1]), re.split(r", ?(?![^()]*\))", listed[2])
        values = [None if re.fullmatch(NAME, each) else self._evaluate(each) for each in parts]
        return dict(zip(names, values, strict=True)) if len(names) == len(values) and all(values) else {}

    def _give(self, name: str, value: Hashable, package: str | None = None) -> None:
        self.changes += value is None or value != self.value(name)
        self._made.update([value.shape] if isinstance(value, Array) else [])
        self.bind(name, value, package)

    def _assign(self, name: str, code: str) -> None:
        names, value = variables(code), self._evaluate(code)
        self.run(code)
        self._give(name, value, gpu_package(code))
        self._shared.discard(name)
        if value is None or re.fullmatch(NAME, code):
            self._shared.update([name, *names])
        if "->" in code or any(each in self._uses for each in names):  # The value may be a function.
            self._uses[name] = [words(code)]
        else:
            self._uses.pop(name, None)

    def _define(self, code: str, text: str) -> None:
        if head := _DEFINITION.match(code):
            name = "@" * (head["block"] == "macro ") + head["name"]
            signature = code[head.end() : closing(code, head.end())]
            local = {head["name"], *re.findall(rf"[(,;]\s?({NAME})", signature)}
            used = [each for each in words(code) + interpolated(text) if each not in local]
            self._uses.setdefault(name, []).append(used)
            self._sources[name] = code

    def _import(self, code: str) -> None:
        """An imported name may hide the usual one, as in `using CUDA: rand`."""
        if " as " in code or not _USUAL_IMPORT.fullmatch(code):
            names = re.findall(rf"(?:\.| as )({NAME})", code) + words(code.partition(":")[2])
            hiding = (each for each in names if not re.fullmatch(r"CUDA|cu|Cu[A-Z]\w+|KnetArray", each))
            self._sources.update(dict.fromkeys(hiding, code))

    def _lose_track(self, code: str) -> None:
        self.run(code)
        mentioned, names = words(code), variables(code)
        if any(each.startswith("@") and each in self._uses for each in mentioned):
            self.forget_all()  # A macro of the log's own may assign names that its call does not mention.
        functions = [first or second for first, second in _ANY_DEFINITION.findall(code)]
        if target := re.match(rf"({NAME}) ?=", code):
            functions += [target[1]] if "->" in code or "function" in mentioned else []
        for function in functions:
            self._uses.setdefault(function, []).append(mentioned)
            self._sources[function] = code
        self.forget(names)
        self._shared.update(names)

    def _resize(self, names: list[str]) -> None:
        if not self._shared.isdisjoint(names):
            self._resized_at = self._step = self._step + 1
        self.forget([name for name in names if _can_resize(self.value(name))])

    def _is_foreign(self, function: str) -> bool:
        return not (function in _PRINTS or function in self._sources or _KEEPS_SIZE.fullmatch(function))


def variables(code: str) -> list[str]:
    """Lists the names that are not called, and are no keywords, fields or common types."""
    names = dict.fromkeys(name for before, name, after in _USE.findall(code) if name and not before + after)
    return [name for name in names if name not in KEYWORDS and not _BUILT_IN.fullmatch(name)]


def is_definition(code: str) -> bool:
    """Says whether the statement defines a function, a macro or a type, and so runs nothing."""
    if not (head := _DEFINITION.match(code)):
        return bool(_TYPE.match(code))
    end = closing(code, head.end())
    is_plain = not re.match(r"@(?!(?:no)?inline|generated|inbounds|fastmath|views)", code)
    return is_plain and bool(head["block"] or (end and re.compile(_RESULT_TYPE).match(code, end)))


def _only_reads(code: str) -> bool:
    found = words(code)
    macros = (each for each in found if each.startswith("@"))
    return not (assigns(code) or "function" in found) and all(map(_HARMLESS_MACRO.fullmatch, macros))


def _can_resize(value: Hashable) -> bool:
    """Only a vector can change its size in place."""
    return isinstance(value, Unknown) or (isinstance(value, Array) and len(value.shape) == 1)
