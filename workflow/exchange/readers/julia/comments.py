"""Reads the calls and outputs that people put in comments and prose, and keeps them from misleading."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .calls import KIND_OF, MACRO, unfollowed
from .outputs import ANY_OUTPUT, SOME_TIME, Kind, Output, Outputs
from .pairing import Expected, Pairing

_CALL_IN_PROSE = re.compile(
    rf"`(?P<quoted>{MACRO.pattern}[ (][^`]{{1,300}})`|{MACRO.pattern} ?[^\s`(]{{0,80}}\("
)
_PRINTED_TIME = re.compile(r"\d+\.\d{3} \S")  # BenchmarkTools prints three decimals.
_BRACKET = re.compile(r"^ ?\([^()]*\)?")


@dataclass(frozen=True)
class _Mention:
    """A call that is commented out, or is quoted in prose."""

    expected: Expected
    is_prose: bool


class Comments:
    """Passes calls and outputs on to the pairing, unless a call that is only mentioned casts doubt."""

    def __init__(self, outputs: Outputs, pairing: Pairing) -> None:
        self._outputs, self._pairing = outputs, pairing
        self._mentions: list[_Mention] = []  # since the last statement or output
        self._has_caption = False  # A comment of words stands since the last statement or output.
        self._live: set[str] = set()  # the text of each live call since the last prompt
        self._below: set[Kind] = set()  # what the last statement may print
        self._strays: list[Output] = []  # the commented outputs since then that it cannot have printed
        self._above: set[Kind] = set()  # the kinds of output that this log puts above their calls

    def clear(self) -> None:
        self._mentions, self._live, self._below, self._strays, self._above = [], set(), set(), [], set()

    def follow(self, expected: Sequence[Expected]) -> None:
        """Takes the outputs that a live statement may print."""
        self._mentions, self._has_caption = [], False
        self._below = {each.kind for each in expected}
        for output in self._strays:
            if output.kind in self._below:
                output.is_doubtful = True
                self._above.add(output.kind)
        self._strays = []
        for each in expected:
            self._pairing.expect(each)
            self._live.update([each.call.text] if each.call else [])

    def add(self, outputs: list[Output], is_comment: bool = False, is_doubtful: bool = False) -> None:
        for output in outputs:
            mentions = [each for each in self._mentions if each.expected.kind == output.kind]
            # A commented trial is full of words itself.
            has_caption = self._has_caption and (output.is_short or not is_comment)
            self._mentions, self._has_caption = [], False
            output.is_doubtful |= is_doubtful
            if awaited := self._pairing.awaited(output.kind):
                output.is_doubtful |= any(self._competes(each, awaited, is_comment) for each in mentions)
            elif len(mentions) == 1:
                _assign(output, mentions[0].expected)
                continue
            if is_comment:
                self._doubt_if_above(output)
            self._pairing.add(output, is_comment, has_caption)

    def take_trimmed(self, place: str, line: str, is_comment: bool = False) -> bool:
        """Takes a line that starts with a time but has no allocations, and says whether it is @btime's."""
        if not (time := SOME_TIME.match(line)) or "Histogram" in line or ANY_OUTPUT.search(line):
            return False
        rest, is_printed = line[time.end() :], _PRINTED_TIME.match(line)
        calls = self._pairing.calls("btime")
        if (is_printed and calls) or (not rest and self._pairing.awaited("btime")):
            output = self._outputs.btime(place, line if SOME_TIME.search(rest) else time[0], is_comment)
            self.add([output], is_comment, is_doubtful=bool(re.search(r"\d", _BRACKET.sub("", rest))))
            return True
        if is_printed or calls:
            self._outputs.pass_over(place, "a time that is not proved to be the output of @btime")
        return False

    def take(self, place: str, comment: str, code: str, expected: Sequence[Expected]) -> None:
        """Takes a comment, the code before it, and what the statement that ends there may print."""
        text = comment.lstrip("#> ").removeprefix("=> ")
        if not MACRO.search(code) and not expected and MACRO.search(text):
            code, _, text = (each.strip() for each in text.partition("#"))
            mentioned = unfollowed(code)
            if not self._take_trailing(place, text, mentioned):
                self._mention(code, mentioned)
            self._take_outputs(place, f"{code} {text}" if ANY_OUTPUT.search(code) else "", is_doubtful=True)
        elif MACRO.search(code) or expected:
            own = expected[-1] if expected and expected[-1].call else None
            if self._take_trailing(place, text, own or unfollowed(code)) and own:
                # If the script's own output follows, it may have this call's too.
                self._pairing.withdraw(own)
                self._pairing.expect(replace(own, is_sure=False))
        elif code or not self.take_trimmed(place, text, is_comment=True):
            self._take_outputs(place, text, is_doubtful=bool(code.strip()), indent=len(comment) - len(text))
            self._has_caption |= not ANY_OUTPUT.search(text) and bool(re.search("[A-Za-z]{3}", text))

    def take_inner_line(self, code: str) -> None:
        """Takes a line inside a block, whose call may have its output in the comment below."""
        if code.strip():
            self._mentions = []
        if MACRO.search(code) and (expected := unfollowed(code)):
            self._mentions.append(_Mention(expected, is_prose=False))

    def take_prose(self, place: str, line: str) -> None:
        if "@b" in line:
            for each in _CALL_IN_PROSE.finditer(line):
                if each["quoted"]:
                    self._mention(each[0], None)
                else:  # This may be code after all.
                    self._pairing.expect(Expected(KIND_OF[each[3]]))
        if "#" in line:
            self._take_outputs(place, line, is_doubtful=False)

    def _doubt_if_above(self, output: Output) -> None:
        """Once a commented output stands above its call, those between two calls may be of either."""
        if not self._pairing.calls(output.kind):
            self._above.add(output.kind)
        elif output.kind not in self._below:
            self._strays.append(output)
        output.is_doubtful |= output.kind in self._above

    def _take_outputs(self, place: str, text: str, is_doubtful: bool, indent: int = 0) -> None:
        if ANY_OUTPUT.search(text):
            self.add(self._outputs.take(place, text, indent, is_comment=True), True, is_doubtful)

    def _take_trailing(self, place: str, text: str, expected: Expected | None) -> bool:
        """Takes the comment on a call's own line, and says whether it has the call's output."""
        if ANY_OUTPUT.search(text):
            outputs = self._outputs.take(place, text, is_comment=True)
        elif SOME_TIME.fullmatch(text) and expected and expected.kind == "btime":
            outputs = [self._outputs.btime(place, text, is_comment=True)]
        else:
            outputs = []
            if SOME_TIME.search(text):
                self._outputs.pass_over(place, "a comment with a time that is not in BenchmarkTools' form")
        for output in outputs:
            if expected and output.kind == expected.kind:
                _assign(output, expected)
        return bool(outputs)

    def _mention(self, text: str, commented_out: Expected | None) -> None:
        if commented_out:
            self._mentions.append(_Mention(commented_out, is_prose=False))
            return
        for each in _CALL_IN_PROSE.finditer(text):
            expected = unfollowed(each["quoted"] or "") or Expected(KIND_OF[each[2] or each[3]])
            self._mentions.append(_Mention(expected, is_prose=True))

    def _competes(self, mention: _Mention, awaited: Expected, is_comment: bool) -> bool:
        """Says whether an output may as well be the mentioned call's as the live call's."""
        text = mention.expected.call.text if mention.expected.call else None
        if awaited.call and text == awaited.call.text:
            return False
        return mention.is_prose or is_comment or text in self._live


def _assign(output: Output, expected: Expected) -> None:
    if not output.is_doubtful:
        output.call, output.statistic = expected.call, expected.statistic
