"""Parses PTX text into declarations and statements. Nothing here knows what an opcode means."""

import re
from dataclasses import dataclass, field
from itertools import count

from .faults import Unsupported


@dataclass(frozen=True)
class Address:
    base: str
    offset: int


@dataclass(frozen=True)
class Statement:
    """One instruction. An operand is a name, a literal, an `Address`, or a tuple for `{a, b}` and `a|b`."""

    line: int
    text: str
    guard: str | None  # "%p1" or "!%p1"
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple

    def __str__(self):
        return f"PTX line {self.line} `{self.text}`"


@dataclass(frozen=True)
class Variable:
    name: str
    space: str
    size: int | None  # None for dynamic shared memory
    alignment: int


@dataclass
class Entry:
    name: str
    parameters: list[Variable]
    variables: list[Variable]
    directives: dict[str, tuple[int, ...]]  # maxntid, reqntid and the like
    registers: dict[str, str] = field(default_factory=dict)  # name -> type
    statements: list[Statement] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)  # name -> index of the statement that follows


_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/|^[ \t]*\.(?:loc|file)\s[^\n]*", re.S | re.M)
_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*(?:\(([^)]*)\))?([^{;]*)\{")
_VARIABLE = re.compile(r"\.(param|shared|local)\s+((?:\.\w+\s*(?:\d+\s+)?)+?)\s*([\w$%]+)\s*(?:\[(\d*)\])?$")
_ITEM = re.compile(r"\s*(?:([{}])|([\w$]+):(?!:)|([^;]+);)")
_INSTRUCTION = re.compile(r"(?:@(!?[\w$%]+)\s+)?([\w.:]+)\s*(.*)", re.S)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|[^,\s][^,]*")
_NAME = re.compile(r"[%$\w]+")


def parse(text):
    """Returns every kernel of a module, by name."""
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    if not re.search(r"\.address_size\s+64", text):
        raise Unsupported("the module does not declare 64-bit addresses")
    entries, outside, position = {}, "", 0
    while header := _ENTRY.search(text, position):
        outside += text[position : header.start()]
        shared = [_variable(each) for each in re.findall(r"(?<![\w.])\.shared\s[^;]*", outside)]
        parameters = [_variable(each) for each in (header[2] or "").split(",") if each.strip()]
        directives = {
            name: tuple(map(int, re.findall(r"\d+", values)))
            for name, values in re.findall(r"\.(\w+)([^.]*)", header[3])
        }
        entry = entries[header[1]] = Entry(header[1], parameters, shared, directives)
        position = _parse_body(entry, text, header.end())
    return entries


def readable(name):
    """Shortens a mangled name to the end of a function's path, or to a variable's own name."""
    if name.startswith("_ZZ"):
        return re.sub(r".*E\d+", "", name)
    parts, rest = [], name.removeprefix("_ZN")
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return ".".join([part for part in parts if part != "_3clocals_3e"][-3:]) or name


def _variable(text):
    found = _VARIABLE.match(text.strip())
    kind = found and re.search(r"\.[busf](8|16|32|64)\b", found[2])
    if not kind or ".v" in found[2]:
        raise Unsupported(f"unknown declaration `{text.strip()}`")
    space, attributes, name, length = found.groups()
    item = int(kind[1]) // 8
    aligned = re.search(r"\.align\s+(\d+)", attributes.partition(".ptr")[0])
    size = None if length == "" else item * int(length or 1)
    return Variable(name, space, size, int(aligned[1]) if aligned else item)


def _parse_body(entry, text, position):
    """Fills in `entry`, and returns where its body ends. Registers of inner scopes get unique names."""
    scopes, serial = [{}], count()
    line, counted = 1, 0
    while scopes:
        item = _ITEM.match(text, position)
        if not item:
            raise Unsupported(f"kernel {entry.name} is cut short after PTX line {line}")
        position = item.end()
        line += text.count("\n", counted, item.start(item.lastindex))
        counted = item.start(item.lastindex)
        brace, label, body = item.groups()
        if brace == "{":
            scopes.append(dict(scopes[-1]))
        elif brace == "}":
            scopes.pop()
        elif label in entry.labels:
            raise Unsupported(f"kernel {entry.name}, PTX line {line}: label {label} is defined twice")
        elif label:
            entry.labels[label] = len(entry.statements)
        elif body.startswith(".reg"):
            kind, names = _registers(body)
            for name in names:
                if len(scopes) > 1:
                    scopes[-1][name] = f"{name}${next(serial)}"
                entry.registers[scopes[-1].get(name, name)] = kind
        elif body.startswith((".shared", ".local", ".param")):
            entry.variables.append(_variable(body))
        elif not body.startswith(".pragma"):
            entry.statements.append(_statement(line, body, scopes[-1]))
    return position


def _registers(text):
    found = re.fullmatch(r"\.reg\s*\.(\w+)\s+([^.]+)", text)
    if not found:
        raise Unsupported(f"unknown declaration `{text}`")
    names = []
    for each in found[2].split(","):
        stem, _, number = each.strip().rstrip(">").partition("<")
        names += [f"{stem}{i}" for i in range(int(number))] if number else [stem]
    return found[1], names


def _statement(line, text, renamed):
    text = " ".join(text.split())
    found = _INSTRUCTION.fullmatch(text)
    if not found:
        raise Unsupported(f"PTX line {line}: cannot parse `{text}`")
    guard, mnemonic, operands = found.groups()
    if renamed:
        guard, operands = (
            part and _NAME.sub(lambda name: renamed.get(name[0], name[0]), part) for part in (guard, operands)
        )
    opcode, *modifiers = mnemonic.split(".")
    operands = tuple(_operand(each.strip()) for each in _OPERAND.findall(operands))
    return Statement(line, text, guard, opcode, tuple(modifiers), operands)


def _operand(text):
    if text.startswith("["):
        base, _, offset = text[1:-1].replace(" ", "").partition("+")
        return Address(base, int(offset or "0", 0))
    if text.startswith("{") or "|" in text:
        return tuple(each.strip() for each in re.split(r"[,|]", text.strip("{}")))
    return text
