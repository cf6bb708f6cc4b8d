"""Looks a vector of indices up in a table. With AVX-512, a small table sits in registers and is permuted."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from gpushap_kernels.cpu.lanes import HAS_AVX512, INT32, Typed, Vector, address

_TABLE_REGISTERS = 16  # of 32: the indices and the results need the others


def permuted_bits(itemsize: int) -> int:
    """The widest index whose table fits in registers."""
    return (_TABLE_REGISTERS * 64 // itemsize).bit_length() - 1 if HAS_AVX512 else 0


@intrinsic(prefer_literal=True)
def look_up(_: Any, table: Any, start: Any, indices: Any, bits: Any) -> Typed | None:
    """table[start + indices], for int32 indices below 2**bits. `bits` is a literal, and at least 4."""
    if not isinstance(bits, types.IntegerLiteral):
        return None
    result, itemsize = Vector(table.dtype, indices.width), table.dtype.bitwidth // 8

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = address(context, builder, signature, arguments)
        register = Vector(table.dtype, 64 // itemsize).llvm
        parts = [
            _lanes(builder, arguments[2], at, register.count)
            for at in range(0, indices.width, register.count)
        ]
        if bits.literal_value > permuted_bits(itemsize):
            return _join(builder, [_gather(builder, first, part, register) for part in parts])
        source = builder.bitcast(first, register.as_pointer())
        count = 2**bits.literal_value // register.count
        registers = [
            builder.load(builder.gep(source, [INT32(i)]), align=1, typ=register) for i in range(count)
        ]
        return _join(builder, [_permute(builder, registers, part) for part in parts])

    return result(table, start, indices, bits), emit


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


def _gather(builder: Any, first: Any, indices: Any, kind: Any) -> Any:
    result = kind(ir.Undefined)
    for lane in map(INT32, range(kind.count)):
        index = builder.zext(builder.extract_element(indices, lane), ir.IntType(64))
        result = builder.insert_element(result, builder.load(builder.gep(first, [index])), lane)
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
