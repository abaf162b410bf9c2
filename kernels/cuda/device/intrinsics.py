"""All the LLVM and PTX plumbing: the few types and operations that kernels use beyond plain numba.cuda.

- numba widens integer arithmetic to 64 bits. Here an `int` argument or thread index stays at 32 bits through
  every operator, and through `steps(start, stop, step)`, an upward `range`. `//`, `%` and `>>` are unsigned.
- A `Pointer` is a bare address of float32 words, in global memory, shared memory or registers.
- A `Vector` is 1 or 4 floats that move in one access. Its arithmetic never promotes to float64.
- `for i in unrolled(n)` is unrolled by LLVM, so an index into registers becomes a constant.
"""

import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar, cast, get_type_hints

from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, extending, types
from numba.cuda.core.imputils import RefType, iternext_impl
from numba.cuda.typeconv import Conversion

from ..launch import Pointer

F = TypeVar("F", bound=Callable[..., Any])
V = TypeVar("V", "Vector", float)
I32, F32 = ir.IntType(32), ir.FloatType()
_GLOBAL, _SHARED, _REGISTERS = 1, 3, 0  # LLVM address spaces


class Vector(Protocol):
    def __getitem__(self, lane: int) -> float: ...
    def __add__(self, other: "Vector | float") -> "Vector": ...
    def __sub__(self, other: "Vector | float") -> "Vector": ...
    def __mul__(self, other: "Vector | float") -> "Vector": ...
    def __truediv__(self, other: "Vector | float") -> "Vector": ...


def device(function: F) -> F:
    """Compiles a function for the device, where it is always inlined."""
    return cast(F, cuda.jit(device=True, forceinline=True)(function))


def signature(kernel: Callable[..., None]) -> tuple[Any, ...]:
    """Returns numba's types for a kernel's parameters, from their annotations."""

    def convert(hint: Any) -> Any:
        if issubclass(hint, tuple):
            return types.BaseTuple.from_types([convert(each) for each in get_type_hints(hint).values()], hint)
        return {int: _int, float: types.float32, Pointer: _PointerType(_GLOBAL)}[hint]

    return tuple(convert(hint) for name, hint in get_type_hints(kernel).items() if name != "return")


class _IntType(types.Type):  # type: ignore[misc]
    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Integer) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Integer) else None


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width, self.llvm = width, ir.VectorType(F32, width)
        super().__init__(f"Vector{width}")


class _PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, space: int) -> None:
        self.space, self.llvm = space, F32.as_pointer(space)
        super().__init__(f"Pointer{space}")


class _LoopType(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, unroll: bool) -> None:
        # The struct holds a pointer to the counter, then the stop and the step.
        self.unroll, self.llvm = unroll, ir.LiteralStructType([I32.as_pointer(), I32, I32])
        super().__init__(f"Loop{unroll}", _int)


_int = _IntType("Int")
_int.llvm = I32
for _class in (_IntType, _VectorType, _PointerType, _LoopType):
    extending.register_model(_class)(lambda dmm, kind: extending.models.PrimitiveModel(dmm, kind, kind.llvm))


@extending.lower_cast(types.Integer, _IntType)  # type: ignore[untyped-decorator]
def _narrow(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return context.cast(builder, value, source, types.int32)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a numba lowering that calls `emit(builder, *values)` with all numbers cast to 32 bits.

    If the result is a vector, each float argument is first repeated to make a vector of that width.
    """

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        operands = []
        for kind, value in zip(call.args, values, strict=True):
            if isinstance(kind, types.Integer):
                value = context.cast(builder, value, kind, types.int32)
            elif isinstance(kind, types.Float):
                value = context.cast(builder, value, kind, types.float32)
                if isinstance(call.return_type, _VectorType):
                    value = _pack(builder, [value] * call.return_type.width)
            operands.append(value)
        result = emit(builder, *operands)
        return context.get_dummy_value() if call.return_type == types.none else result

    return lower


def _intrinsic(result: Any, emit: Callable[..., Any]) -> Any:
    """Returns a device function whose code `emit(builder, *arguments)` generates.

    `result` is its return type, or a function that computes that type from the types of the arguments.
    """

    def define(context: Any, *kinds: Any) -> Any:
        return (result if isinstance(result, types.Type) else result(*kinds))(*kinds), _lowering(emit)

    vars(define)["__signature__"] = inspect.signature(emit)
    return extending.intrinsic(define)


def _operator(
    keys: Sequence[Any], result: Callable[..., Any], emit: Callable[..., Any], *patterns: Any
) -> None:
    """Overloads Python operators for the given patterns of argument classes."""

    def typer(a: Any, b: Any, c: Any = None) -> Any:
        kinds = (a, b) if c is None else (a, b, c)
        matches = (len(each) == len(kinds) and all(map(isinstance, kinds, each)) for each in patterns)
        return result(*kinds) if any(matches) else None

    for key in keys:
        extending.type_callable(key)(lambda context: typer)
        for pattern in patterns:
            extending.lower_builtin(key, *pattern)(_lowering(emit))


def _pack(builder: Any, lanes: Sequence[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(F32, len(lanes)), ir.Undefined)
    for index, lane in enumerate(lanes):
        vector = builder.insert_element(vector, lane, I32(index))
    return vector


def _lanes(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, I32(index)) for index in range(vector.type.count)]


def _llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


# Integers

_INTS = ((_IntType, _IntType), (_IntType, types.Integer), (types.Integer, _IntType))
_INT_OPERATIONS = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "floordiv": "udiv",
    "mod": "urem",
    "rshift": "lshr",
}
for _name, _method in (_INT_OPERATIONS | {"lshift": "shl", "and": "and_", "or": "or_", "xor": "xor"}).items():
    _keys = [getattr(operator, f"__{prefix}{_name}__") for prefix in ("", "i")]
    _operator(_keys, lambda a, b: _int, getattr(ir.IRBuilder, _method), *_INTS)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _compare = lambda builder, a, b, symbol=_symbol: builder.icmp_signed(symbol, a, b)  # noqa: E731
    _operator([getattr(operator, _name)], lambda a, b: types.boolean, _compare, *_INTS)


def _special(name: str) -> Callable[[], int]:
    read = _intrinsic(_int, lambda builder: _llvm(builder, f"llvm.nvvm.read.ptx.sreg.{name}", I32))
    return cast(Callable[[], int], read)


thread_index, block_x, block_y, block_z = map(_special, ("tid.x", "ctaid.x", "ctaid.y", "ctaid.z"))
block_size = _special("ntid.x")
least: Callable[[int, int], int] = _intrinsic(_int, lambda b, x, y: b.select(b.icmp_signed("<", x, y), x, y))
#: within(i, n) is 0 <= i < n, in one comparison.
within: Callable[[int, int], bool] = _intrinsic(types.boolean, lambda b, i, n: b.icmp_unsigned("<", i, n))
high_product: Callable[[int, int], int] = _intrinsic(
    _int, lambda b, x, y: _llvm(b, "llvm.nvvm.mulhi.ui", I32, x, y)
)
as_int: Callable[[float], int] = _intrinsic(_int, lambda b, word: b.bitcast(word, I32))
as_word: Callable[[int], float] = _intrinsic(types.float32, lambda b, bits: b.bitcast(bits, F32))
truncated: Callable[[float], int] = _intrinsic(_int, lambda b, value: b.fptosi(value, I32))


def _approximate(opcode: str) -> Callable[[float], float]:
    """Returns a function of the special function unit, which is off by up to about 2e-7 of its result."""
    kind, text = ir.FunctionType(F32, [F32]), f"{opcode}.approx.ftz.f32 $0, $1;"
    function = _intrinsic(types.float32, lambda b, x: b.asm(kind, text, "=f,f", [x], side_effect=False))
    return cast(Callable[[float], float], function)


power_of_two, reciprocal = _approximate("ex2"), _approximate("rcp")


# Loops


def _loop(builder: Any, start: Any, stop: Any, step: Any) -> Any:
    builder.block.enters_loop = True
    return cgutils.make_anonymous_struct(builder, [cgutils.alloca_once_value(builder, start), stop, step])


unrolled: Callable[[int], Iterable[int]] = _intrinsic(
    _LoopType(True), lambda b, n: _loop(b, I32(0), n, I32(1))
)
steps: Callable[[int, int, int], Iterable[int]] = _intrinsic(_LoopType(False), _loop)


def _advance(context: Any, builder: Any, call: Any, values: Any, result: Any) -> None:
    slot, stop, step = (builder.extract_value(values[0], index) for index in range(3))
    current = builder.load(slot)
    result.set_valid(builder.icmp_signed("<", current, stop))
    result.yield_(current)

    # LLVM reads a loop's hint off the one branch back to its head. numba has yet to emit the branches that
    # go there, so they are sent through a latch, which counts and carries the hint. If none were caught, the
    # latch would stay unfinished and the compilation would fail.
    head, latch, module = builder.block, builder.append_basic_block("latch"), builder.module
    hint = "llvm.loop.unroll.full" if call.args[0].unroll else "llvm.loop.unroll.disable"
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, module.add_metadata([hint]))

    def divert(target: Any) -> Any:
        # The head of a long loop is two blocks, the first being Python's EXTENDED_ARG.
        end = None if hasattr(target, "enters_loop") else getattr(target, "terminator", None)
        if target is not head and not (end and len(end.operands) == 1 and end.operands[0] is head):
            return target
        if not latch.is_terminated:
            tail = ir.IRBuilder(latch)
            tail.store(tail.add(current, step), slot)
            tail.branch(target).set_metadata("llvm.loop", loop)
        return latch

    def diverted(emit: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *operands: emit(*map(divert, operands))

    builder.branch, builder.cbranch = diverted(builder.branch), diverted(builder.cbranch)


extending.lower_builtin("iternext", _LoopType)(iternext_impl(RefType.UNTRACKED)(_advance))


# Memory


def _literal(result: Any, emit: Callable[[Any, int], Any]) -> Any:
    """Returns a device function whose only argument is an integer that is known at compile time."""

    def define(context: Any, size: Any) -> Any:
        if not isinstance(size, types.IntegerLiteral):
            return None
        return result(size), lambda context, builder, call, values: emit(builder, size.literal_value)

    return extending.intrinsic(define)


def _shared(builder: Any, words: int) -> Any:
    kind = ir.ArrayType(F32, words)
    array = cgutils.add_global_variable(builder.module, kind, f"{builder.function.name}_shared", _SHARED)
    array.align, array.linkage, array.initializer = 16, "internal", ir.Constant(kind, ir.Undefined)
    return builder.gep(array, [I32(0), I32(0)])


def _registers(builder: Any, words: int) -> Any:
    return builder.gep(cgutils.alloca_once(builder, ir.ArrayType(F32, words)), [I32(0), I32(0)])


#: shared(n) and registers(n) give n uninitialised words. n must be a literal or a captured constant.
shared: Callable[[int], Pointer] = _literal(_PointerType(_SHARED), _shared)
registers: Callable[[int], Pointer] = _literal(_PointerType(_REGISTERS), _registers)
present: Callable[[Pointer], bool] = _intrinsic(types.boolean, cgutils.is_not_null)


def _at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.gep(pointer, [index], inbounds=True)


def _load(builder: Any, pointer: Any, index: Any, width: int) -> Any:
    first, space = _at(builder, pointer, index), pointer.type.addrspace
    if width == 1 or space == _REGISTERS:
        return _pack(builder, [builder.load(_at(builder, first, I32(lane))) for lane in range(width)])
    return builder.load(builder.bitcast(first, ir.VectorType(F32, width).as_pointer(space)), align=4 * width)


def _load_if(builder: Any, wanted: Any, pointer: Any, index: Any, width: int) -> Any:
    # This is one predicated load. A branch would split the basic block, and the instruction scheduler could
    # not move loads across it.
    lanes = ", ".join(f"${lane}" for lane in range(width))
    zeros = "".join(f"mov.b32 ${lane}, 0; " for lane in range(width))
    access = f"ld.global.v{width}.f32 {{{lanes}}}" if width > 1 else "ld.global.f32 $0"
    text = f"setp.ne.s32 p, ${width}, 0; mad.wide.s32 a, ${width + 1}, 4, ${width + 2};"
    text = f"{{ .reg .pred p; .reg .b64 a; {text} {zeros}@p {access}, [a]; }}"
    values = [builder.zext(wanted, I32), index, builder.ptrtoint(pointer, ir.IntType(64))]
    kind = ir.FunctionType(
        ir.LiteralStructType([F32] * width) if width > 1 else F32, [v.type for v in values]
    )
    result = builder.asm(kind, text, "=f," * width + "r,r,l", values, side_effect=True)
    return _pack(builder, [builder.extract_value(result, i) for i in range(width)] if width > 1 else [result])


def _store(builder: Any, pointer: Any, index: Any, vector: Any) -> None:
    first, space, width = _at(builder, pointer, index), pointer.type.addrspace, vector.type.count
    if width == 1 or space == _REGISTERS:
        for lane, value in enumerate(_lanes(builder, vector)):
            builder.store(value, _at(builder, first, I32(lane)))
    else:
        builder.store(vector, builder.bitcast(first, vector.type.as_pointer(space)), align=4 * width)


class Access(NamedTuple):
    """The device functions that load or make a vector of one width."""

    load: Callable[[Pointer, int], Vector]
    # Loads from global memory if its first argument is true. Otherwise it gives zeros and reads nothing.
    load_if: Callable[[bool, Pointer, int], Vector]
    splat: Callable[[float], Vector]


@cache
def access(width: int) -> Access:
    kind = _VectorType(width)
    return Access(
        _intrinsic(kind, lambda b, pointer, index: _load(b, pointer, index, width)),
        _intrinsic(kind, lambda b, wanted, pointer, index: _load_if(b, wanted, pointer, index, width)),
        _intrinsic(kind, lambda b, value: value),
    )


store: Callable[[Pointer, int, Vector], None] = _intrinsic(types.none, _store)
for _index in (_IntType, types.Integer):
    _operator([operator.add], lambda p, i: p, _at, (_PointerType, _index))
    _operator(
        [operator.getitem],
        lambda p, i: types.float32,
        lambda b, p, i: b.load(_at(b, p, i)),
        (_PointerType, _index),
    )
    _operator(
        [operator.setitem],
        lambda p, i, x: types.none,
        lambda b, p, i, x: b.store(x, _at(b, p, i)),
        (_PointerType, _index, types.Float),
    )
    _operator(
        [operator.getitem], lambda v, i: types.float32, ir.IRBuilder.extract_element, (_VectorType, _index)
    )


# Vectors

for _name, _method in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _keys = [getattr(operator, prefix + _name) for prefix in ("", "i")]
    _operator(
        _keys,
        lambda a, b: a,
        getattr(ir.IRBuilder, _method),
        (_VectorType, _VectorType),
        (_VectorType, types.Float),
    )


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    if c.type == F32:
        return _llvm(builder, "llvm.fma.f32", F32, a, b, c)
    return _pack(
        builder, [_fma(builder, *lane) for lane in zip(*(_lanes(builder, v) for v in (a, b, c)), strict=True)]
    )


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(
        builder.or_(builder.fcmp_ordered(">", a, b), builder.fcmp_unordered("uno", a, a)), a, b
    )


def _where_positive(builder: Any, value: Any, mask: Any) -> Any:
    zero = ir.Constant(value.type, None)
    return builder.select(builder.fcmp_ordered(">", mask, zero), value, zero)


def _exchange(builder: Any, value: Any, distance: Any) -> Any:
    if value.type != F32:
        return _pack(builder, [_exchange(builder, lane, distance) for lane in _lanes(builder, value)])
    text = "shfl.sync.bfly.b32 $0, $1, $2, 31, -1;"
    shuffle = ir.InlineAsm(ir.FunctionType(F32, [F32, I32]), text, "=f,f,r", side_effect=True)
    return builder.call(shuffle, [value, distance], attrs=["convergent"])


#: fma(a, b, c) is a × b + c, of c's type.
fma: Callable[[Any, Any, V], V] = _intrinsic(lambda a, b, c: c, _fma)
#: larger(a, b) is the maximum, or NaN if either is NaN.
larger: Callable[[V, Any], V] = _intrinsic(lambda a, b: a, _larger)
where_positive: Callable[[Vector, Vector], Vector] = _intrinsic(lambda value, mask: value, _where_positive)
#: exchange(v, d) returns the v of the lane whose number is this lane's xor d. The whole warp must call it.
exchange: Callable[[V, int], V] = _intrinsic(lambda value, distance: value, _exchange)


def linear_map(matrix: Sequence[Sequence[float]]) -> Callable[[Pointer, Pointer, int], None]:
    """Returns apply(y, x, step), which sets y[i × step] to the sum of matrix[i][j] × x[j × step].

    Zeros in the matrix generate no code.
    """

    def emit(builder: Any, target: Any, source: Any, step: Any) -> None:
        x = [builder.load(_at(builder, source, builder.mul(step, I32(j)))) for j in range(len(matrix[0]))]
        for i, row in enumerate(matrix):
            terms = sorted(
                ((factor, value) for factor, value in zip(row, x, strict=True) if factor),
                key=lambda t: t[0] != 1,
            )
            total = builder.fmul(F32(terms[0][0]), terms[0][1])
            for factor, value in terms[1:]:
                total = _fma(builder, F32(factor), value, total)
            builder.store(total, _at(builder, target, builder.mul(step, I32(i))))

    return cast(Callable[[Pointer, Pointer, int], None], _intrinsic(types.none, emit))
