"""Transposes squares of eight by eight numbers, in shuffles that LLVM can give to any vector unit."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from gpushap_kernels.cpu.lanes import INT32, Typed, Vector, address

SIDE = 8
_ZIPS = ((0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15))
_PAIRS = ((0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15))
_HALVES = ((0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15))


@intrinsic
def transpose_pair(_: Any, lines: Any) -> Typed:
    """In place, for two squares that stand side by side in eight lines of 16."""
    kind = Vector(lines.dtype, 2 * SIDE).llvm

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = address(context, builder, (lines, types.int32), (arguments[0], INT32(0)))
        places = [builder.gep(builder.bitcast(first, kind.as_pointer()), [INT32(i)]) for i in range(SIDE)]
        rows = [builder.load(place, align=1, typ=kind) for place in places]
        for place, row in zip(places, transposed(builder, rows), strict=True):
            builder.store(row, place, align=1)

    return types.void(lines), emit


def shuffled(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(INT32, len(picks))(picks))


def transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Each of the squares that stand side by side in eight vectors."""

    def mixed(a: Any, b: Any, order: tuple[int, ...]) -> Any:
        picks = [
            at + i % SIDE + i // SIDE * a.type.count for at in range(0, a.type.count, SIDE) for i in order
        ]
        return shuffled(builder, a, b, picks)

    def within_halves(four: list[Any]) -> list[Any]:
        zipped = [(mixed(four[0], four[1], order), mixed(four[2], four[3], order)) for order in _ZIPS]
        return [mixed(a, b, order) for a, b in zipped for order in _PAIRS]

    halves = list(zip(within_halves(rows[:4]), within_halves(rows[4:]), strict=True))
    return [mixed(a, b, order) for order in _HALVES for a, b in halves]
