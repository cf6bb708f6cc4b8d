import numpy as np
import pytest

from gpushap_kernels.cpu.lanes import HAS_AVX512
from gpushap_kernels.plans import schedule


@pytest.fixture(params=["tables", "entries", "patterns", "pattern entries", "walks", "mixed"])
def route(request, monkeypatch):
    """Overrides the choice by cost. With "entries", only those of a call's rows are ever worked out.

    "mixed" alternates between tables and walks, and cuts the work into sections that are not kept.
    """
    name = request.param
    if "pattern" in name and not (HAS_AVX512 and request.node.callspec.params.get("device") == "cpu"):
        pytest.skip("pattern tables are for a CPU with AVX-512")

    def tables(game, subtrees, machine, reference, other_cost):
        cut = subtrees.cheapest_cut(20_000, machine.permuted_bits * ("pattern" in name))
        costs = schedule._table_costs(game, cut, machine.dtype, reference)
        tabled = np.arange(len(game.parts)) % 2 == 0 if name == "mixed" else name != "walks"
        return cut, costs, np.where(tabled & np.isfinite(costs.nbytes), 0.01, 1e30)

    monkeypatch.setattr(schedule, "_cheapest_tables", tables)
    monkeypatch.setattr(schedule.Deferral, "serves", lambda *_: "entries" in name)
    if name == "mixed":
        monkeypatch.setattr(schedule, "_MIXING_GAIN", 0)
        monkeypatch.setattr(schedule, "SECTION_BYTES", 2000)
        monkeypatch.setattr(schedule.Section, "plan", lambda section: section.build())
        monkeypatch.setattr("gpushap_kernels.plans.interventional.BACKGROUND_ROWS", 4)
    return name
