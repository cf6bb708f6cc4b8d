"""What the CUDA code spends on a row, with no GPU: instructions in its machine code, and launches."""

import importlib.metadata
import re
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import xgboost

from benchmarks import workloads
from benchmarks.test_coalitions import workload
from gpushap import KernelExplainer
from gpushap.coalitions.engine import Game
from gpushap.models.importing import import_forest
from gpushap_kernels.cuda import runtime, trees
from gpushap_kernels.cuda.tables import pack_tables
from gpushap_kernels.plans.game import make_game, make_sums
from gpushap_kernels.plans.schedule import make_schedule
from gpushap_kernels.plans.tables import FIRST_STEP, OWN_STEP
from tests import cuda_host
from tests.cuda_host import nvrtc


def loops_of(cubin, folder, kernel=None):
    """Each loop as a range of instructions, and the instructions."""
    (folder / "kernel.cubin").write_bytes(cubin)
    (program,) = (
        file.locate() for file in importlib.metadata.files("nvidia-cuda-nvdisasm") if file.name == "nvdisasm"
    )
    instructions, labels, loops = [], {}, []
    listing = subprocess.check_output([program, "-c", folder / "kernel.cubin"], text=True)
    if kernel is not None:
        listing = listing.partition(f"\n.text.{kernel}:")[2].partition(".section")[0]
    for line in listing.splitlines():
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


def reached_leaves(model, background, row):
    """For KernelSHAP's own coalitions: (coalitions, background rows, trees)."""
    with mock.patch.object(Game, "worth", autospec=True, side_effect=Game.worth) as worth:
        KernelExplainer(model, background, device="cpu")(row)
    coalitions = np.concatenate([call.args[1] for call in worth.call_args_list])
    samples = np.where(coalitions[:, None], row, background).reshape(-1, len(row))
    leaves = model.get_booster().predict(xgboost.DMatrix(samples), pred_leaf=True, validate_features=False)
    return leaves.astype(np.int16).reshape(len(coalitions), len(background), -1)


def parents_of(model):
    """(trees, nodes), with -1 for a root."""
    splits = model.get_booster().trees_to_dataframe().query("Feature != 'Leaf'")
    parents = np.full((splits.Tree.max() + 1, 2**7), -1, np.int16)
    for side in (splits.Yes, splits.No):
        parents[splits.Tree, side.str.partition("-")[2].astype(int)] = splits.Node
    return parents


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed only on Linux")
def test_instructions_for_a_row_of_kernelshap(tmp_path, smoke, record):
    """A thread meets each node that any of its 32 coalitions reaches, once."""
    model, background, rows = workload("flights", 4, smoke)
    parents, rounds = parents_of(model), np.zeros(4)
    for row in rows:
        leaves = reached_leaves(model, background, row)
        for word in np.split(leaves, range(32, len(leaves), 32)):
            met = np.zeros((len(background), *parents.shape), bool)
            other, tree = np.indices(word.shape[1:])
            met[other, tree, word] = True
            n_leaves = met.sum()
            for _ in range(6):
                word = parents[tree, word].clip(0)
                met[other, tree, word] = True
            rounds += np.array([met.sum() - n_leaves, n_leaves, tree.size, len(background)]) / len(rows)
    kernel = nvrtc.compile_kernels(
        runtime.read_source("coalitions.cu"), runtime.compiler_options({}), "sm_90"
    )["walk"]
    loops, instructions = loops_of(kernel.cubin, tmp_path, "walk")
    sizes = [*sorted({loop.start: len(loop) for loop in loops if len(loop) > 1}.values()), len(instructions)]
    assert len(sizes) == 4, "the loops over splits, leaves and trees are no longer plainly nested"
    each = np.diff([0, *sizes])
    for name, count, size in zip(["splits", "leaves", "trees", "threads"], rounds, each, strict=True):
        record.figure(f"walk: each of {count:,.0f} {name}", size, "instructions")
    record.figure("walk: a row of KernelSHAP on flights", rounds @ each / 1e6, "million instructions")
    record.figure("walk: spilled", kernel.spilled, "bytes", at_most=0)


@pytest.mark.parametrize("name", ["flights", "MLP"])
def test_launches_for_a_row_of_kernelshap(name, smoke, record):
    """In the host build, for what a second block of 64 rows adds to a call."""
    model, background, rows = workload(name, 128, smoke)
    with cuda_host.installed() as machine:
        machine.memory.total = 2**33
        explainer, counts = KernelExplainer(model.predict, background, device="cuda"), []
        for part in (rows[:1], rows[:64], rows):
            explainer(part)
            counts.append([len(machine.launches), machine.operations, machine.waits])
    for what, count in zip(["launches", "array operations", "waits"], np.diff(counts, 2, 0)[0], strict=True):
        record.figure(f"KernelSHAP on a GPU, {name}: {what}", count / 64, "a row")
