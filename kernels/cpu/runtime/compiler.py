"""Compiles kernels with numba on first use, and keeps the machine code on disk."""

import contextlib
import hashlib
import pickle
import secrets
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

from ...cache import cache_folder
from ..simd.pointers import FLOATS, Floats, Ir, reader
from ..simd.target import LANES, MACHINE, REGISTERS

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = TypeVar("Arguments", bound=tuple[Any, ...])
Compilation = Callable[[], object]

# Kernels hold no arrays and raise nothing, so they need neither reference counts nor checked division.
_BARE = {"_nrt": False, "error_model": "numpy"}

_CPU = Path(__file__).parents[1]
FOLDER = cache_folder(
    "cpu",
    [*_CPU.rglob("*.py"), *_CPU.parent.glob("*.py")],
    __package__,  # cached code names the classes of its arguments
    (sys.version, numba.__version__, llvmlite.__version__),
    (MACHINE, LANES, REGISTERS, int(numba.config.OPT)),
)


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    """One function's compiled code behind its checksum. A file that fails the check is compiled again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # The module's folder is part of the name, since two folders may hold files of the same name.
        self._path = FOLDER / ".".join((*function.__module__.split(".")[-2:], function.__qualname__))

    def payload(self) -> bytes | None:
        try:
            content = self._path.read_bytes()
        except OSError:
            return None
        checksum, payload = content[:32], content[32:]
        return payload if hashlib.sha256(payload).digest() == checksum else None

    def load_overload(self, signature: Ir, context: Ir) -> Ir:
        if not (payload := self.payload()):
            return None
        # numba's own cache refreshes the context, which imports its whole library and SciPy's BLAS: 55 MB.
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Ir, result: Ir) -> None:
        payload = serialize.dumps(result._reduce())
        draft = FOLDER / f".{secrets.token_hex(8)}.part"
        with contextlib.suppress(OSError):  # a full disk costs only another compilation
            FOLDER.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(self._path)
            finally:
                draft.unlink(missing_ok=True)


_postponed: dict[Compilation, int] | None = None


@contextlib.contextmanager
def postponed() -> Iterator[dict[Compilation, int]]:
    """Collects the compilations that the block would need, with their sizes, instead of doing them.

    If there are any, nothing that the block has planned may be run.
    """
    global _postponed
    _postponed = {}
    try:
        yield _postponed
    finally:
        _postponed = None


def is_put_off(function: Callable[..., Any], compilation: Compilation, size: int) -> bool:
    """Whether `function` is missing from the cache while compilations are `postponed`. It is then noted."""
    if _postponed is None or (compilation not in _postponed and _DiskCache(function).payload()):
        return False
    _postponed[compilation] = size
    return True


def inline(function: Function) -> Function:
    """A part of a kernel. It is compiled once for each combination of argument types, block shapes too."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**_BARE, **options)(function))


def macro(function: Function) -> Function:
    """Decorates a small part of a kernel whose code is pasted into each caller before numba infers types.

    Unlike an `inline` function, it is never optimised alone, so its caller's constants shape its loops.
    """
    return cast(Function, numba.njit(**_BARE, inline="always")(function))


def outline(function: Function) -> Function:
    """A large part of a kernel. It is compiled once, and has the registers to itself."""
    # A function inherits `forceinline` from its caller unless it says otherwise.
    options = {"forceinline": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**_BARE, **options)(function))


def specialised(function: Function, constants: object) -> Function:
    """A closure over some constants. Compiled code goes by its function's name, so each needs another."""
    function.__name__ = function.__qualname__ = (
        f"{function.__name__}_{zlib.crc32(repr(constants).encode()):08x}"
    )
    return function


def entry_point(
    function: Callable[[int], None], *, parallel: bool, nogil: bool = False
) -> Callable[[int], None]:
    """Compile a function of one address, for Python to call."""
    dispatcher = numba.njit(parallel=parallel, nogil=nogil, error_model="numpy")(function)
    dispatcher._cache = _DiskCache(function)
    return cast(Callable[[int], None], dispatcher.compile((types.int64,)))


def c_function(function: Callable[..., None], *arguments: Ir) -> Ir:
    """Compile a function for compiled code to call by its `address`."""
    compiled: Ir = ccallback.CFunc(function, (arguments, types.void), {}, _BARE)
    compiled._cache = _DiskCache(function)
    compiled.compile()
    return compiled


@cache
def record_type(annotation: Any) -> Ir:
    """The numba type of an int, a bool, a float, a pointer, or a NamedTuple of these. Each takes 8 bytes."""
    if annotation in (int, bool):
        return types.int64
    if annotation is float:
        return types.float64
    if pointer := get_args(annotation):
        return pointer[1]
    fields = get_type_hints(annotation, include_extras=True).values()
    return types.BaseTuple.from_types([record_type(field) for field in fields], annotation)


class Launch(NamedTuple):
    """Tasks 0 to `tasks` − 1 of a kernel. They may run in any order, or at once."""

    kernel: "Kernel[Any]"
    arguments: tuple[Any, ...]
    tasks: int
    weight: int = 1  # how many of the smallest tasks one of these is worth
    memory: object = None  # kept alive with the launch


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
        return record_type(next(iter(get_type_hints(self._function).values())))

    @property
    def address(self) -> int:
        size = len(self._function.__code__.co_code)
        if not self._compiled and is_put_off(self._entry, self._compile, size):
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
        # numba's inline="always" would compile sooner, but some kernels then spill.
        body, read = inline(self._function), reader(self.record)

        def entry(arguments: int, task: int, scratch: Floats) -> None:
            body(read(arguments), task, scratch)

        # Symbols and cache files are named after the function, so no two entries may share a name.
        entry.__module__, entry.__qualname__ = self._function.__module__, f"{self._function.__name__}_entry"
        return entry
