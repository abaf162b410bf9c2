"""Compiles kernels with numba on first use, and keeps the machine code on disk."""

import contextlib
import dis
import inspect
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar, cast, get_args, get_type_hints

import llvmlite
import numba
from numba import types
from numba.core import caching, ccallback, compiler, serialize
from numba.core.runtime import rtsys

from ... import atomic
from ...cache import cache_folder
from ..simd.pointers import FLOATS, Floats, Ir, reader
from ..simd.target import LANES, MACHINE, REGISTERS

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = TypeVar("Arguments", bound=tuple[Any, ...])
Compilation = Callable[[], object]

# Kernels hold no arrays and raise nothing, so they need neither reference counts nor checked division.
_KERNEL_OPTIONS = {"_nrt": False, "error_model": "numpy"}

_CPU = Path(__file__).parents[1]
FOLDER = cache_folder(
    "cpu",
    [*_CPU.rglob("*.py"), *_CPU.parent.glob("*.py")],
    __package__,  # Cached code refers to the classes of its arguments by their full names.
    (sys.version, numba.__version__, llvmlite.__version__),
    (MACHINE, LANES, REGISTERS, int(numba.config.OPT)),
)


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    """Keeps one function's compiled code in a file, with a checksum. A damaged file is compiled again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # The module's folder is part of the name, since two folders may hold files of the same name.
        self._path = FOLDER / ".".join((*function.__module__.split(".")[-2:], function.__qualname__))

    def payload(self) -> bytes | None:
        return atomic.read_sealed(self._path)

    def load_overload(self, signature: Ir, context: Ir) -> Ir:
        if not (payload := self.payload()):
            return None
        # numba's own cache refreshes the context here, which imports numba's whole library and SciPy's BLAS.
        # That would take 55 MB.
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Ir, result: Ir) -> None:
        with contextlib.suppress(OSError):  # A full disk only costs another compilation later.
            atomic.write_sealed(self._path, serialize.dumps(result._reduce()))


_postponed: dict[Compilation, int] | None = None


@contextlib.contextmanager
def postponed() -> Iterator[dict[Compilation, int]]:
    """Within this context, missing kernels are not compiled. They are collected, with their sizes.

    If any were collected, the plans that were made within the context must not be run.
    """
    global _postponed
    _postponed = {}
    try:
        yield _postponed
    finally:
        _postponed = None


def postpone_if_missing(function: Callable[..., Any], compilation: Compilation) -> bool:
    """Within `postponed`, notes the compilation of a function that is not cached. Tells whether it did."""
    if _postponed is None or (compilation not in _postponed and _DiskCache(function).payload()):
        return False
    _postponed[compilation] = _size(function)
    return True


@cache
def _size(function: Callable[..., Any]) -> int:
    """Estimates the work of compiling a function: its instructions, and those of each call of our parts."""
    names = inspect.getclosurevars(function)
    known, total = {**names.globals, **names.nonlocals}, 0
    for instruction in dis.get_instructions(function):
        is_named = instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF")
        part = getattr(known.get(instruction.argval), "py_func", None) if is_named else None
        total += _size(part) if part else 1
    return total


def inline(function: Function) -> Function:
    """Decorates a part of a kernel that is inlined into its callers.

    It is compiled once for each combination of argument types, and a block's shape is part of its type.
    """
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**_KERNEL_OPTIONS, **options)(function))


def macro(function: Function) -> Function:
    """Decorates a small part of a kernel whose code is pasted into each caller before numba infers types.

    Unlike an `inline` function, it is never optimised alone, so its caller's constants shape its loops.
    """
    return cast(Function, numba.njit(**_KERNEL_OPTIONS, inline="always")(function))


def outline(function: Function) -> Function:
    """Decorates a large part of a kernel that stays a function, so that it has the registers to itself."""
    # A function inherits `forceinline` from its caller unless it says otherwise.
    options = {"forceinline": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**_KERNEL_OPTIONS, **options)(function))


def specialised(function: Function, constants: object) -> Function:
    """Renames a closure after its constants. Compiled code is found by name, so names must be unique."""
    function.__name__ = function.__qualname__ = (
        f"{function.__name__}_{zlib.crc32(repr(constants).encode()):08x}"
    )
    return function


def entry_point(
    function: Callable[[int], None], *, parallel: bool, nogil: bool = False
) -> Callable[[int], None]:
    """Compiles a function that takes one address, for Python to call."""
    dispatcher = numba.njit(parallel=parallel, nogil=nogil, error_model="numpy")(function)
    dispatcher._cache = _DiskCache(function)
    return cast(Callable[[int], None], dispatcher.compile((types.int64,)))


def c_function(function: Callable[..., None], *arguments: Ir) -> Ir:
    """Compiles a function for other compiled code to call through its `address`."""
    compiled: Ir = ccallback.CFunc(function, (arguments, types.void), {}, _KERNEL_OPTIONS)
    compiled._cache = _DiskCache(function)
    compiled.compile()
    return compiled


@cache
def record_type(annotation: Any) -> Ir:
    """Returns the numba type of an int, a bool, a float, a pointer, or a NamedTuple of these.

    Every field that is not itself a tuple takes 8 bytes.
    """
    if annotation in (int, bool):
        return types.int64
    if annotation is float:
        return types.float64
    if pointer := get_args(annotation):
        return pointer[1]
    fields = get_type_hints(annotation, include_extras=True).values()
    return types.BaseTuple.from_types([record_type(field) for field in fields], annotation)


class Launch(NamedTuple):
    """A request to run tasks 0 to `tasks` − 1 of a kernel. They may run in any order, or at the same time."""

    kernel: "Kernel[Any]"
    arguments: tuple[Any, ...]
    tasks: int
    weight: int = 1  # One task is worth this many of the smallest tasks, of about TASK_CYCLES each.
    memory: object = None  # The launch keeps this alive, since raw addresses in its arguments point into it.


class Kernel(Generic[Arguments]):
    """Decorates `def kernel(arguments, task, scratch)`, whose arguments are annotated as a NamedTuple.

    `scratch` points to SCRATCH floats that belong to the running thread.
    """

    def __init__(self, function: Callable[[Arguments, int, Floats], None]) -> None:
        self._function = function
        self._compiled: Ir = None

    def launch(self, arguments: Arguments, tasks: int, weight: int = 1) -> Launch:
        return Launch(self, arguments, tasks, weight)

    @cached_property
    def record(self) -> Ir:
        """The numba type of the kernel's arguments."""
        return record_type(next(iter(get_type_hints(self._function).values())))

    @property
    def address(self) -> int:
        """The address of the machine code, or 0 if its compilation has been `postponed`."""
        if not self._compiled and postpone_if_missing(self._entry, self._compile):
            return 0
        return int(self.compiled.address)

    @property
    def compiled(self) -> Ir:
        return self._compiled or self._compile()

    def _compile(self) -> Ir:
        self._compiled = c_function(self._entry, types.int64, types.int64, FLOATS)
        return self._compiled

    @cached_property
    def _entry(self) -> Callable[..., None]:
        body, read = macro(self._function), reader(self.record)

        def entry(arguments: int, task: int, scratch: Floats) -> None:
            body(read(arguments), task, scratch)

        # Symbols and cache files are named after the function, so no two entries may share a name.
        entry.__module__, entry.__qualname__ = self._function.__module__, f"{self._function.__name__}_entry"
        return entry
