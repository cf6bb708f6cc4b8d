"""Adds table entries, which hold eight sums of one row, to lines, which hold one sum of many rows.

It takes only plain loads, additions and a transpose, which LLVM can give to any vector unit.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from gpushap_kernels.cpu.lanes import INT32, REGISTER_BYTES, Typed, Vector, address
from gpushap_kernels.cpu.squares import SIDE, shuffled, transposed

_PREFETCHED = 16  # bytes of a later table, for each row


@intrinsic
def add_run(
    _: Any, entries: Any, places: Any, count: Any, offsets: Any, rows: Any, lines: Any, own: Any
) -> Typed:
    """Adds `count` tables to the eight lines that start at the positions in `own`.

    For table t, row r takes the entry at places[3 t] + offsets[places[3 t + 1] + r], and the entries from
    places[3 t + 2] are brought into the cache. The rows are rounded up to a multiple of 8 or 16.
    """
    squares = (
        2 if 2 * SIDE * entries.dtype.bitwidth <= REGISTER_BYTES * 8 else 1
    )  # side by side in a register
    entry_kind, kind = Vector(entries.dtype, SIDE).llvm, Vector(entries.dtype, SIDE * squares).llvm

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def at(array: int, position: Any) -> Any:
            return address(
                context, builder, (signature.args[array], types.intp), (arguments[array], position)
            )

        def item(array: int, position: Any, step: int = 0) -> Any:
            return builder.zext(builder.load(builder.gep(at(array, position), [INT32(step)])), position.type)

        def vector(base: Any, position: Any, kind: Any) -> Any:
            return builder.bitcast(builder.gep(base, [position]), kind.as_pointer())

        n_tables, n_rows = (
            context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (2, 4)
        )
        number = n_rows.type
        starts = [at(5, item(6, number(k))) for k in range(SIDE)]
        totals = [cgutils.alloca_once(builder, kind) for _ in range(SIDE)]

        def look_up(t: Any, row: Any) -> list[Any]:
            table, line, later = (item(1, builder.mul(t, number(3)), i) for i in range(3))
            _prefetch(builder, at(0, later), row, kind.count)
            found = [item(3, builder.add(line, row), r) for r in range(kind.count)]
            loaded = [
                builder.load(vector(at(0, table), each, entry_kind), align=1, typ=entry_kind)
                for each in found
            ]
            if squares == 1:
                return loaded
            return [
                shuffled(builder, loaded[r], loaded[r + SIDE], list(range(kind.count))) for r in range(SIDE)
            ]

        with cgutils.for_range_slice(builder, number(0), n_rows, number(kind.count)) as (row, _):
            for total, entry in zip(totals, look_up(number(0), row), strict=True):
                builder.store(entry, total)
            with cgutils.for_range_slice(builder, number(1), n_tables, number(1)) as (t, _):
                for total, entry in zip(totals, look_up(t, row), strict=True):
                    builder.store(builder.fadd(builder.load(total), entry), total)
            for start, added in zip(
                starts, transposed(builder, list(map(builder.load, totals))), strict=True
            ):
                line = vector(start, row, kind)
                builder.store(builder.fadd(builder.load(line, align=1, typ=kind), added), line, align=1)

    return types.void(entries, places, count, offsets, rows, lines, own), emit


def _prefetch(builder: Any, table: Any, row: Any, rows: int) -> None:
    """A hint, which may point anywhere."""
    first = builder.bitcast(table, ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [first.type, INT32, INT32, INT32])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    first = builder.gep(first, [builder.mul(row, row.type(_PREFETCHED))])
    for line in range(0, _PREFETCHED * rows, 64):
        builder.call(hint, [builder.gep(first, [INT32(line)]), INT32(0), INT32(3), INT32(1)])
