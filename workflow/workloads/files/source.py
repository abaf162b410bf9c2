"""Reads a workload file without running it: which form it has, and which keys a grid may give it."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ...base.document import listed
from ...base.errors import unknown
from ...base.values import encoded

MAIN = "__workload__.py"  # A snapshot has the file under this name, so that renaming it changes no ID.
_FUNCTIONS, _MODULE = ("inputs", "reference"), ("Model", "get_inputs", "get_init_inputs")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_INNER_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Source:
    file: str
    op: Literal["file", "module"]
    keys: tuple[str, ...] | None  # None means that any key may be given.
    required: tuple[str, ...]
    lists: frozenset[str]  # the keys whose one value is itself a list, such as a shape
    line: int = 1  # where `inputs` is defined

    def sweep(self, key: str, value: object) -> list[Any]:
        """Lists the values that a key takes in turn. Raises ValueError for a key that the file lacks."""
        if self.keys is not None and key not in self.keys:
            where = "the arguments of `inputs`" if self.op == "file" else "the top-level assignments"
            raise ValueError(f"{unknown('key', key, self.keys)} (the keys are {where} in {self.file})")
        encoded(value)  # A bad value is reported at its key.
        is_one = key in self.lists and not any(isinstance(each, list | tuple) for each in listed(value))
        return [value] if is_one and value != [] else listed(value)

    def require(self, given: Mapping[str, object]) -> None:
        if missing := [key for key in self.required if key not in given]:
            raise ValueError(
                f"{self.file}, line {self.line}: `inputs` needs a value for {', '.join(missing)}"
            )


def read_source(file: str, text: bytes) -> Source:
    """Raises ValueError, with the file and line, if the code has neither form. It must be valid Python."""
    tree = ast.parse(text)
    names = {name: statement for statement in tree.body for name in _bound_by(statement)}
    has_module, has_functions = (sum(name in names for name in form) for form in (_MODULE, _FUNCTIONS))
    is_module = has_module == len(_MODULE) or has_module > has_functions
    wanted = _MODULE if is_module else _FUNCTIONS
    if "*" not in names and (missing := [name for name in wanted if name not in names]):
        line = next((names[name].lineno for name in wanted if name in names), 1)
        raise ValueError(
            f"{file}, line {line}: it does not define {' or '.join(f'`{name}`' for name in missing)}; "
            "a workload file defines `inputs` and `reference`, or a PyTorch module's "
            "`Model`, `get_inputs` and `get_init_inputs`"
        )
    return _module(file, tree) if is_module else _functions(file, names.get("inputs"))


def with_values(text: bytes, path: str, values: Mapping[str, Any]) -> ast.Module:
    """Has each named top-level variable take its value right where the file assigns it.

    So constants that are derived from it follow, whatever form the assignment has.
    """
    tree, body = ast.parse(text, path), []
    for statement in tree.body:
        body.append(statement)
        for name in (name for name in _bound_by(statement) if name in values):
            line = ast.Assign([ast.Name(name, ast.Store())], ast.Constant(values[name]))
            body.append(ast.copy_location(line, statement))
    tree.body = body
    return ast.fix_missing_locations(tree)


def _functions(file: str, inputs: ast.stmt | None) -> Source:
    if not isinstance(inputs, ast.FunctionDef):  # It is imported or computed, so only calling it can tell.
        return Source(file, "file", None, (), frozenset({"shape"}))
    spec = inputs.args
    positional = [each.arg for each in (*spec.posonlyargs, *spec.args)]
    if not (positional or spec.vararg):
        raise ValueError(
            f"{file}, line {inputs.lineno}: `inputs` must take a NumPy Generator first, as `rng`"
        )
    defaults = dict(zip(reversed(positional), reversed(spec.defaults), strict=False))
    defaults |= {
        each.arg: value for each, value in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if value
    }
    keys = (*positional[1:], *(each.arg for each in spec.kwonlyargs))
    lists = {"shape"} | {key for key, value in defaults.items() if _is_list(value, set())}
    required = tuple(key for key in keys if key not in defaults)
    return Source(file, "file", None if spec.kwarg else keys, required, frozenset(lists), inputs.lineno)


def _module(file: str, tree: ast.Module) -> Source:
    keys: list[str] = []
    lists: set[str] = set()
    for statement in tree.body:
        for node in _in_scope(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                keys.append(node.id)
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    lists |= set(_given_lists(target, node.value, lists))
    return Source(file, "module", tuple(dict.fromkeys(keys)), (), frozenset(lists))


def _given_lists(target: ast.expr, value: ast.expr, lists: set[str]) -> Iterator[str]:
    if isinstance(target, ast.Name) and _is_list(value, lists):
        yield target.id
    elif isinstance(target, ast.Tuple | ast.List) and isinstance(value, ast.Tuple | ast.List):
        for each, its in zip(target.elts, value.elts, strict=False):
            yield from _given_lists(each, its, lists)


def _is_list(value: ast.expr, lists: set[str]) -> bool:
    match value:
        case ast.Name(id=name):
            return name in lists
        case ast.BinOp(left=left, right=right):
            return _is_list(left, lists) or _is_list(right, lists)
        case ast.Call(func=ast.Name(id="tuple" | "list") | ast.Attribute(attr="Size")):
            return True
    return isinstance(value, ast.Tuple | ast.List | ast.ListComp)


def _bound_by(statement: ast.stmt) -> Iterator[str]:
    """Names the module's variables that a top-level statement may set. `*` stands for unknown ones."""
    for node in _in_scope(statement):
        if isinstance(node, _SCOPES):
            yield node.name
        elif isinstance(node, ast.alias):
            yield (node.asname or node.name).partition(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, (*_SCOPES, *_INNER_SCOPES)):
        for child in ast.iter_child_nodes(node):
            yield from _in_scope(child)
