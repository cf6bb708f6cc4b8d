"""Explicit SIMD vectors for Numba. LLVM splits a vector of any width over the registers that the CPU has.

Positions count elements from the start of a contiguous array, and are not checked. Widths are literals.
Vectors take `+`, `-` and `*`. Floats also take `/`, and integers `&`, `|`, `^`, `<<` and a logical `>>`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from gpushap_kernels.arrays import Array

_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
HAS_AVX512 = "+avx512f" in _FEATURES.split(",")
REGISTER_BYTES = 64 if HAS_AVX512 else 32 if "+avx2" in _FEATURES.split(",") else 16

INT32 = ir.IntType(32)
Emit = Callable[[Any, Any, Any, Any], Any]  # (context, builder, signature, arguments) -> LLVM value
Typed = tuple[Any, Emit]


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    return aligned_empty(shape, dtype, np.zeros)


def aligned_empty(shape: tuple[int, ...], dtype: Any, allocate: Callable[..., Array] = np.empty) -> Array:
    """An array that starts on a cache line, so that no vector straddles two."""
    raw = allocate(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw.data, -raw.__array_interface__["data"][0] % 64)


class Vector(types.Type):
    def __init__(self, element: Any, width: int) -> None:
        self.element, self.width = element, width
        if isinstance(element, types.Float):
            scalar = ir.FloatType() if element.bitwidth == 32 else ir.DoubleType()
        else:
            scalar = ir.IntType(1 if element == types.boolean else element.bitwidth)
        self.llvm = ir.VectorType(scalar, width)
        super().__init__(f"{element}x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def broadcast(builder: Any, scalar: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, width)(ir.Undefined), scalar, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, width)(None))


def address(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    """Of the element that an intrinsic's first two arguments, an array and a position, name."""
    data = context.data_model_manager[kinds[0]].get(builder, arguments[0], "data")
    return builder.gep(data, [context.cast(builder, arguments[1], kinds[1], types.intp)])


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    return broadcast(builder, context.cast(builder, value, given, wanted.element), wanted.width)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, position: Any, width: Any) -> Typed | None:
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(
            address(context, builder, signature.args, arguments), vector.llvm.as_pointer()
        )
        return builder.load(pointer, align=1, typ=vector.llvm)

    return vector(array, position, width), emit


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Typed | None:
    if vector.element != array.dtype:
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(
            address(context, builder, signature.args, arguments), vector.llvm.as_pointer()
        )
        builder.store(arguments[2], pointer, align=1)

    return types.void(array, position, vector), emit


@intrinsic
def item(_: Any, array: Any, position: Any) -> Typed:
    """One element, without the test for a negative position that indexing makes."""
    return array.dtype(array, position), lambda c, builder, s, args: builder.load(
        address(c, builder, s.args, args)
    )


@intrinsic
def put(_: Any, array: Any, position: Any, value: Any) -> Typed:
    """The counterpart of `item`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        converted = context.cast(builder, arguments[2], value, array.dtype)
        builder.store(converted, address(context, builder, signature.args, arguments))

    return types.void(array, position, value), emit


@intrinsic
def ones(_: Any, bits: Any) -> Typed:
    """How many of an integer's bits are set."""
    return types.int64(types.int64), lambda c, builder, s, args: builder.ctpop(args[0])


@intrinsic
def filled(_: Any, like: Any, scalar: Any) -> Typed:
    """A vector of the type of `like`, with `scalar` in every lane."""
    return like(like, scalar), lambda c, builder, s, args: _as_vector(c, builder, args[1], scalar, like)


@intrinsic
def repeated(_: Any, like: Any, word: Any) -> Typed:
    """A vector of the type of `like`, whose bits are those of an int32 again and again: just a load."""
    words = like.width * like.element.bitwidth // 32
    return like(like, types.int32), lambda c, builder, s, args: builder.bitcast(
        broadcast(builder, args[1], words), like.llvm
    )


@intrinsic
def converted(_: Any, vector: Any, dtype: Any) -> Typed:
    """Floats as another type of float, or integers that are not negative as another type of integer."""
    result, is_float = Vector(dtype.dtype, vector.width), isinstance(vector.element, types.Float)
    grows = dtype.dtype.bitwidth > vector.element.bitwidth
    change = ("fpext" if grows else "fptrunc") if is_float else ("zext" if grows else "trunc")
    return result(vector, dtype), lambda c, builder, s, args: getattr(builder, change)(args[0], result.llvm)


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Typed:
    """Either choice may be a scalar."""
    result = next((side for side in (yes, no) if isinstance(side, Vector)), None) or Vector(yes, mask.width)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sides = (_as_vector(context, builder, arguments[i], signature.args[i], result) for i in (1, 2))
        return builder.select(arguments[0], *sides)

    return result(mask, yes, no), emit


@intrinsic
def in_range(_: Any, vector: Any, low: Any, count: Any) -> Typed:
    """The mask of low <= vector < low + count, for integers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, size = (_as_vector(context, builder, arguments[i], signature.args[i], vector) for i in (1, 2))
        return builder.icmp_unsigned("<", builder.sub(arguments[0], start), size)

    return Vector(types.boolean, vector.width)(vector, low, count), emit


@intrinsic
def exceeds(_: Any, vector: Any, limit: Any) -> Typed:
    """The mask of vector > limit, for floats."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fcmp_ordered(
            ">", arguments[0], _as_vector(context, builder, arguments[1], limit, vector)
        )

    return Vector(types.boolean, vector.width)(vector, limit), emit


@intrinsic
def is_nan(_: Any, vector: Any) -> Typed:
    return Vector(types.boolean, vector.width)(vector), lambda c, builder, s, args: builder.fcmp_unordered(
        "uno", args[0], args[0]
    )


@intrinsic
def pack(_: Any, mask: Any) -> Typed:
    """A mask of at most 64 lanes as the bits of an integer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.width)), ir.IntType(64))

    return types.uint64(mask), emit


@intrinsic
def count_true(_: Any, mask: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.zext(
            builder.bitcast(arguments[0], ir.IntType(mask.width)), ir.IntType(max(mask.width, 32))
        )
        return builder.trunc(builder.ctpop(bits), INT32)

    return types.int32(mask), emit


@intrinsic(prefer_literal=True)
def unpack(_: Any, bits: Any, width: Any) -> Typed | None:
    if not isinstance(width, types.IntegerLiteral):
        return None
    mask = Vector(types.boolean, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.trunc(arguments[0], ir.IntType(mask.width)), mask.llvm)

    return mask(types.uint64, width), emit


def _define(function: Any, on_integers: str | None, on_floats: str | None = None) -> None:
    """`overload` would be shorter, but compiles a function for each pair of types."""

    @infer_global(function)
    class _Typing(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            if len(operands) == 2 and isinstance(a := operands[0], Vector):
                return a(*operands) if a == operands[1] or isinstance(operands[1], types.Number) else None
            return None

    @lower_builtin(function, Vector, types.Any)
    def _emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = signature.args
        right = _as_vector(context, builder, arguments[1], b, a)
        if isinstance(a.element, types.Float):
            return getattr(builder, str(on_floats))(arguments[0], right, flags=("contract",))
        return getattr(builder, str(on_integers))(arguments[0], right)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, None, "fdiv")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")

FLUSH_DENORMALS = 0x9FC0  # MXCSR: exceptions masked, rounding to nearest, and denormals read and written as 0


@intrinsic
def swap_float_mode(_: Any, mode: Any) -> Typed:
    """Sets this thread's MXCSR, and returns the old one. Only x86 has it, and is slow on denormals."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not _TRIPLE.startswith("x86_64"):
            return arguments[0]
        old, new = cgutils.alloca_once(builder, INT32), cgutils.alloca_once_value(builder, arguments[0])
        for name, slot in (("stmxcsr", old), ("ldmxcsr", new)):
            place = builder.bitcast(slot, cgutils.voidptr_t)  # for an LLVM whose pointers have types
            kind = ir.FunctionType(ir.VoidType(), [place.type])
            builder.call(
                cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}"), [place]
            )
        return builder.load(old)

    return types.uint32(types.uint32), emit
