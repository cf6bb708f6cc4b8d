"""Runs a `TablePlan`."""

from gpushap_kernels.arrays import Array
from gpushap_kernels.cpu.blocks import flush, range_test, stretch_steps
from gpushap_kernels.cpu.lanes import HAS_AVX512, aligned_zeros, in_range, item, load, store, where
from gpushap_kernels.cpu.lookup import look_up
from gpushap_kernels.jit import helper, kernel
from gpushap_kernels.plans.tables import BITS, COUNT, ENTRIES, FIRST, IF_LEFT, IF_RIGHT, SOURCE, TablePlan

LANES = 128 if HAS_AVX512 else 32  # a block's patterns stay in registers while its tables pass through


def run_tables(plan: TablePlan, sets: Array, codes: Array, sums: Array) -> None:
    stretch = stretch_steps(len(plan.steps), plan.entries.nbytes, len(plan.target), sums.shape[1])
    stacks = aligned_zeros((len(codes), plan.slots, LANES), codes.dtype)
    _run(plan, stretch, sets, codes, stacks, aligned_zeros(sums.shape[1:], plan.entries.dtype), sums)


@helper
def _run_steps(
    plan: TablePlan, start: int, stop: int, sets: Array, codes: Array, stack: Array, sums: Array
) -> None:
    steps, entries = plan.steps, plan.entries
    for s in range(start, stop):
        column, low, width = range_test(steps, s, sets, codes)
        left = in_range(load(codes, column, LANES), low, width)
        source = steps[s, SOURCE] * LANES
        pattern = load(stack, source, LANES) | where(left, steps[s, IF_LEFT], steps[s, IF_RIGHT])
        count, bits, first, table = steps[s, COUNT], steps[s, BITS], steps[s, FIRST], steps[s, ENTRIES]
        # `look_up` needs its width as a literal, and the choice must stay outside the loop over tables.
        if count == 0:
            store(stack, source + LANES, pattern)
        elif bits <= 4 and HAS_AVX512:
            for k in range(count):
                at = item(plan.target, first + k) * LANES
                store(sums, at, load(sums, at, LANES) + look_up(entries, table + 16 * k, pattern, 4))
        elif bits == 5 and HAS_AVX512:
            for k in range(count):
                at = item(plan.target, first + k) * LANES
                store(sums, at, load(sums, at, LANES) + look_up(entries, table + 32 * k, pattern, 5))
        elif bits == 6 and HAS_AVX512:
            for k in range(count):
                at = item(plan.target, first + k) * LANES
                store(sums, at, load(sums, at, LANES) + look_up(entries, table + 64 * k, pattern, 6))
        elif bits == 7 and HAS_AVX512:
            for k in range(count):
                at = item(plan.target, first + k) * LANES
                store(sums, at, load(sums, at, LANES) + look_up(entries, table + 128 * k, pattern, 7))
        elif bits == 8 and HAS_AVX512:
            for k in range(count):
                at = item(plan.target, first + k) * LANES
                store(sums, at, load(sums, at, LANES) + look_up(entries, table + 256 * k, pattern, 8))
        else:
            for k in range(count):
                at = item(plan.target, first + k) * LANES
                store(
                    sums,
                    at,
                    load(sums, at, LANES) + look_up(entries, table + (k << max(bits, 4)), pattern, 31),
                )


@kernel
def _run(
    plan: TablePlan, stretch: int, sets: Array, codes: Array, stacks: Array, recent: Array, sums: Array
) -> None:
    for start in range(0, len(plan.steps), stretch):
        for block in range(len(codes)):
            _run_steps(
                plan, start, min(start + stretch, len(plan.steps)), sets, codes[block], stacks[block], recent
            )
            flush(recent, sums[block])
