"""The instructions that the CUDA table kernel spends on a row, counted in its machine code, with no GPU."""

import importlib.metadata
import re
import subprocess
import sys

import numpy as np
import pytest

from benchmarks import workloads
from gpushap.models.importing import import_forest
from gpushap_kernels.cuda import runtime, trees
from gpushap_kernels.cuda.tables import pack_tables
from gpushap_kernels.plans.game import make_game, make_sums
from gpushap_kernels.plans.schedule import make_schedule
from gpushap_kernels.plans.tables import FIRST_STEP, OWN_STEP
from tests.cuda_host import nvrtc


def loops_of(cubin, folder):
    """Each loop as a range of instructions, and the instructions."""
    (folder / "kernel.cubin").write_bytes(cubin)
    (program,) = (
        file.locate() for file in importlib.metadata.files("nvidia-cuda-nvdisasm") if file.name == "nvdisasm"
    )
    instructions, labels, loops = [], {}, []
    for line in subprocess.check_output([program, "-c", folder / "kernel.cubin"], text=True).splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            labels[label[1]] = len(instructions)
        elif re.match(r"\s+/\*[0-9a-f]+\*/", line):
            instructions.append(line)
            if (branch := re.search(r"BRA.*\((\.L_\w+)\)", line)) and branch[1] in labels:
                loops.append(range(labels[branch[1]], len(instructions)))
    return loops, instructions


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed only on Linux")
def test_instructions_for_a_row(tmp_path, record):
    """Each loop's body, whole, times how often the plan goes round it."""
    forest, dtype = import_forest(workloads.xgboost_model("flights", 6)), np.dtype(np.float32)
    game = make_game(forest.trees, forest.routing, np.arange(forest.trees.n_features))
    sums = make_sums(len(game.players), 1, np.empty((0, 2), int))
    (section,) = make_schedule(game, sums, trees.machine(dtype, 1)).sections
    plan = section.plan()
    program = pack_tables(plan, sums, dtype)
    options = runtime.compiler_options({"REAL": dtype, "ON_CHIP": program.is_on_chip, **program.defines})
    kernel = nvrtc.compile_kernels(runtime.read_source("tables.cu"), options, "sm_90")["run_tables"]
    loops, instructions = loops_of(kernel.cubin, tmp_path)

    def steps_in(loop):
        """A step is read by one 128-bit load, and so is half of a table's record or of an entry."""
        return sum("LDG.E.128" in instructions[at] for at in loop)

    reading = sorted((loop for loop in loops if steps_in(loop)), key=len)
    *over_steps, over_tables, over_stretches = reading
    assert all(loop[0] in over_tables for loop in over_steps) and over_tables[0] in over_stretches
    # Only the steps down to a cluster store to the stack.
    down, own = (
        max(
            len(loop) / steps_in(loop)
            for loop in over_steps
            if any("STS" in instructions[at] for at in loop) == stores
        )
        for stores in (True, False)
    )
    n_down = (plan.clusters[:-1, OWN_STEP] - plan.clusters[:-1, FIRST_STEP]).sum()
    parts = {
        "steps down to a cluster": (n_down, down),
        "steps within one": (len(plan.steps) - n_down, own),
        "tables": (len(plan.targets), len(set(over_tables).difference(*over_steps))),
        "stretches": (len(program.arguments[2]) - 1, len(instructions) - len(over_tables)),
    }
    for name, (count, each) in parts.items():
        record.figure(f"run_tables: each of {count:,} {name}, for a thread", each, "instructions")
    total = sum(count * each for count, each in parts.values()) / program.thread_rows
    record.figure("run_tables: a row of flights", total, "instructions", at_most=120_000)
    record.figure("run_tables: spilled", kernel.spilled, "bytes", at_most=0)
