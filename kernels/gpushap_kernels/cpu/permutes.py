"""Looks a vector of indices up in a table. With AVX-512, a small table sits in registers and is permuted."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from gpushap_kernels.cpu.lanes import HAS_AVX512, INT32, Typed, Vector, address

_TABLE_REGISTERS = 16  # of 32: the indices and the results need the others


def place_of(row: Any, itemsize: int) -> Any:
    """Where a row of a block lies among interleaved items. See `cpu.patterns`."""
    per_word = 4 // itemsize
    return row - row % (16 * per_word) + row % 16 * per_word + row // 16 % per_word


def permuted_bits(itemsize: int) -> int:
    """The widest index whose table fits in registers."""
    return (_TABLE_REGISTERS * 64 // itemsize).bit_length() - 1 if HAS_AVX512 else 0


@intrinsic(prefer_literal=True)
def look_up(_: Any, table: Any, start: Any, patterns: Any, at: Any, bits: Any, width: Any) -> Typed | None:
    """table[start + pattern] for the `width` interleaved patterns from `at`, in the order of their rows.

    `width` is a literal, and so is `bits`: from 4 to permute a table of 2**bits entries, or 0 for loads.
    """
    if not isinstance(bits, types.IntegerLiteral) or not isinstance(width, types.IntegerLiteral):
        return None
    result, itemsize = Vector(table.dtype, width.literal_value), table.dtype.bitwidth // 8
    register, per_word = Vector(table.dtype, 64 // itemsize).llvm, 32 // patterns.dtype.bitwidth

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries = address(context, builder, signature.args, arguments)
        first = address(context, builder, signature.args[2:], arguments[2:])
        if not 0 < bits.literal_value <= permuted_bits(itemsize):
            places = [place_of(row, 4 // per_word) for row in range(result.width)]
            groups = range(0, result.width, register.count)
            return _join(builder, [_gather(builder, entries, first, places[g:], register) for g in groups])
        registers = _vectors(builder, entries, register, 2**bits.literal_value // register.count)
        words = _vectors(builder, first, ir.VectorType(INT32, 16), result.width // (16 * per_word))
        indices = [builder.lshr(w, w.type([s] * 16)) for w in words for s in range(0, 32, 32 // per_word)]
        parts = [_lanes(builder, v, i, register.count) for v in indices for i in range(0, 16, register.count)]
        return _join(builder, [_permute(builder, registers, part) for part in parts])

    return result(table, start, patterns, at, bits, width), emit


def _vectors(builder: Any, first: Any, kind: Any, count: int) -> list[Any]:
    source = builder.bitcast(first, kind.as_pointer())
    return [builder.load(builder.gep(source, [INT32(i)]), align=1, typ=kind) for i in range(count)]


def _permute(builder: Any, registers: list[Any], indices: Any) -> Any:
    """One instruction picks from two registers; higher index bits choose between such picks."""
    kind = registers[0].type
    if len(registers) > 2:
        half = len(registers) // 2
        bit = builder.and_(indices, indices.type([half * kind.count] * kind.count))
        upper = builder.icmp_unsigned("!=", bit, indices.type(None))
        return builder.select(
            upper, *(_permute(builder, side, indices) for side in (registers[half:], registers[:half]))
        )
    if kind.count == 8:
        indices = builder.zext(indices, ir.VectorType(ir.IntType(64), 8))
    name = "permvar.{}f" if len(registers) == 1 else "vpermi2var.p{}"
    name = "llvm.x86.avx512." + name.format("d" if kind.count == 8 else "s") + ".512"
    return _call(builder, name, kind, [registers[0], indices, *registers[1:]])


def _gather(builder: Any, entries: Any, patterns: Any, places: list[int], kind: Any) -> Any:
    result = kind(ir.Undefined)
    for lane in range(kind.count):
        index = builder.zext(builder.load(builder.gep(patterns, [INT32(places[lane])])), ir.IntType(64))
        result = builder.insert_element(result, builder.load(builder.gep(entries, [index])), INT32(lane))
    return result


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _lanes(builder: Any, vector: Any, start: int, count: int, second: Any = None) -> Any:
    order = ir.VectorType(INT32, count)(list(range(start, start + count)))
    return builder.shuffle_vector(vector, vector if second is None else second, order)


def _join(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        parts = [
            _lanes(builder, a, 0, 2 * a.type.count, b) for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]
