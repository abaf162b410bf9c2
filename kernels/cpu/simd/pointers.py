"""Raw pointers for compiled code, and the few instructions that threads need.

`p + i` and `p[i]` count elements, as in C. Nothing here checks bounds or keeps an array alive.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

Ir = Any  # This stands for an llvmlite value, type or builder, or for a numba type.
Rows = Any  # This is a fixed number of pointers to floats, which `+` moves together.

I32, I64 = ir.IntType(32), ir.IntType(64)


class PointerType(types.CPointer):  # type: ignore[misc]
    """A pointer type of our own, so that defining `+` does not affect the pointers of other numba code."""


class RowsType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Rows{count}")


FLOATS, INTEGERS = PointerType(types.float32), PointerType(types.int64)

# In a kernel's arguments these are arrays (or None). In the kernel they point to the first element.
Floats = Annotated[Any, FLOATS]
Integers = Annotated[Any, INTEGERS]


def register_array_model(numba_type: type, element: Ir, length: Callable[[Ir], int]) -> None:
    """Tells numba to hold values of this type as an LLVM array of `length(type)` elements."""

    class Model(extending.models.PrimitiveModel):  # type: ignore[misc]
        def __init__(self, manager: Ir, instance: Ir) -> None:
            super().__init__(manager, instance, ir.ArrayType(element, length(instance)))

    extending.register_model(numba_type)(Model)


extending.register_model(PointerType)(extending.models.PointerModel)
register_array_model(RowsType, ir.FloatType().as_pointer(), lambda rows: rows.count)


def instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function of compiled code.

    `definition` takes the typing context and the argument types. It returns the signature and a function
    that emits the LLVM. Constant integers arrive as literal types, so they can decide a result's shape.
    """
    defined: Callable[..., Any] = extending.intrinsic(prefer_literal=True)(definition)
    return defined


def pointers_in(builder: Ir, value: Ir) -> list[Ir]:
    """Returns the pointers of a `Rows` as a list. A lone pointer gives a list of one."""
    return list(cgutils.unpack_tuple(builder, value)) if isinstance(value.type, ir.ArrayType) else [value]


def _type_advance(context: Ir) -> Ir:
    def typer(at: Ir, by: Ir) -> Ir:
        return at if isinstance(at, PointerType | RowsType) and isinstance(by, types.Integer) else None

    return typer


def moved(builder: Ir, at: Ir, by: Ir) -> Ir:
    """Emits `at + by` for a pointer or a `Rows`."""
    pointers = [builder.gep(pointer, [by]) for pointer in pointers_in(builder, at)]
    return cgutils.pack_array(builder, pointers) if isinstance(at.type, ir.ArrayType) else pointers[0]


def _advance(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
    return moved(builder, args[0], context.cast(builder, args[1], signature.args[1], types.int64))


for _operator in (operator.add, operator.iadd):
    extending.type_callable(_operator)(_type_advance)
    for _kind in (PointerType, RowsType):
        extending.lower_builtin(_operator, _kind, types.Integer)(_advance)


def _rows(count: Ir, spacing: Ir, offset: Callable[[Ir, Ir, Ir], Ir]) -> Ir:
    """Defines an instruction that gives `count` pointers, where pointer i is base + offset(i)."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        last = builder.sub(args[2], I64(1))
        indices = [I64(i) for i in range(count.literal_value)]
        clamped = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in indices]
        return cgutils.pack_array(
            builder, [builder.gep(args[0], [offset(builder, args[1], i)]) for i in clamped]
        )

    return RowsType(count.literal_value)(FLOATS, spacing, types.int64, count), emit


@instruction
def spaced(typing: Ir, base: Ir, stride: Ir, available: Ir, count: Ir) -> Ir:
    """Returns the `count` rows base + i × stride. Rows past the `available` ones repeat the last of those."""
    return _rows(count, types.int64, lambda builder, stride, i: builder.mul(stride, i))


@instruction
def listed(typing: Ir, base: Ir, table: Ir, available: Ir, count: Ir) -> Ir:
    """Returns the `count` rows base + table[i]. Rows past the `available` ones repeat the last of those."""
    return _rows(count, INTEGERS, lambda builder, table, i: builder.load(builder.gep(table, [i])))


@instruction
def bounded(typing: Ir, base: Ir, stride: Ir, start: Ir, end: Ir, other: Ir, count: Ir) -> Ir:
    """Returns the `count` rows base + i × stride, but `other` wherever i is not in [start, end)."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        rows = []
        for i in map(I64, range(count.literal_value)):
            inside = builder.and_(builder.icmp_signed(">=", i, args[2]), builder.icmp_signed("<", i, args[3]))
            rows.append(builder.select(inside, builder.gep(args[0], [builder.mul(args[1], i)]), args[4]))
        return cgutils.pack_array(builder, rows)

    return RowsType(count.literal_value)(FLOATS, *[types.int64] * 3, FLOATS, count), emit


@instruction
def present(typing: Ir, pointer: Ir) -> Ir:
    """Tells whether the kernel was given an array for this pointer, and not None."""
    return types.boolean(pointer), lambda context, builder, _, args: cgutils.is_not_null(builder, args[0])


@instruction
def as_integers(typing: Ir, pointer: Ir) -> Ir:
    return INTEGERS(pointer), lambda context, builder, _, args: builder.bitcast(args[0], I64.as_pointer())


@instruction
def address_of(typing: Ir, pointer: Ir) -> Ir:
    return types.int64(pointer), lambda context, builder, _, args: builder.ptrtoint(args[0], I64)


def emit_prefetch(builder: Ir, at: Ir, *, write: bool = False, level: int = 1) -> None:
    """Emits a prefetch into the cache of that level."""
    for pointer in pointers_in(builder, at):
        locality = I32(4 - level)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(int(write)), locality, I32(1))


def _prefetch(at: Ir, *, write: bool) -> Ir:
    return types.void(at), lambda context, builder, _, args: emit_prefetch(builder, args[0], write=write)


@instruction
def prefetch(typing: Ir, at: Ir) -> Ir:
    """Start fetching the cache line at a pointer, or at each of some rows. Any address is harmless."""
    return _prefetch(at, write=False)


@instruction
def prefetch_to_write(typing: Ir, at: Ir) -> Ir:
    """Prefetch as `prefetch` does, and also take the line from any other core that holds it."""
    return _prefetch(at, write=True)


def call_llvm(builder: Ir, name: str, result: Ir, *args: Ir) -> Ir:
    function_type = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def reader(record: Ir) -> Callable[..., Any]:
    """Returns an instruction that reads a value of the given numba type from an address."""

    @instruction
    def read(typing: Ir, address: Ir) -> Ir:
        def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
            pointer = builder.inttoptr(args[0], context.get_data_type(record).as_pointer())
            return context.unpack_value(builder, record, pointer)

        return record(types.int64), emit

    return read


@instruction
def call(typing: Ir, function: Ir, arguments: Ir, task: Ir, scratch: Ir) -> Ir:
    """Call the kernel at an address."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [arg.type for arg in args[1:]])
        builder.call(builder.inttoptr(args[0], function_type.as_pointer()), args[1:])

    return types.void(types.int64, types.int64, types.int64, FLOATS), emit


@instruction
def increment(typing: Ir, counter: Ir) -> Ir:
    """Add one atomically, and make this thread's writes visible to others. Returns the earlier value."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        return builder.atomic_rmw("add", args[0], I64(1), "acq_rel")

    return types.int64(INTEGERS), emit


@instruction
def increment_if_equal(typing: Ir, counter: Ir, value: Ir) -> Ir:
    """Add one atomically if the counter still equals `value`. Returns whether it did."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        outcome = builder.cmpxchg(args[0], args[1], builder.add(args[1], I64(1)), "monotonic")
        return builder.extract_value(outcome, 1)

    return types.boolean(INTEGERS, types.int64), emit


@instruction
def read_counter(typing: Ir, counter: Ir) -> Ir:
    """Read a counter atomically, and see the writes of the threads that incremented it."""
    return types.int64(INTEGERS), lambda context, builder, _, args: builder.load_atomic(args[0], "acquire", 8)


@instruction
def yield_core(typing: Ir) -> Ir:
    """Let the system run another thread on this core."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> None:
        call_llvm(builder, "sched_yield", I32)

    return types.void(), emit


@instruction
def read_clock(typing: Ir, clock: Ir, reading: Ir) -> Ir:
    """Write the seconds and nanoseconds of a POSIX clock to `reading[0]` and `reading[1]`."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> None:
        call_llvm(builder, "clock_gettime", I32, builder.trunc(args[0], I32), args[1])

    return types.void(types.int64, INTEGERS), emit
