import numpy as np
import pytest

from gpushap_kernels.plans import schedule


@pytest.fixture(params=["tables", "walks", "mixed"])
def route(request, monkeypatch):
    """Overrides the choice by cost. "mixed" alternates, and cuts the work into sections that are not kept."""
    real = schedule._table_costs

    def costs(*arguments):
        size = real(*arguments)[2]
        tabled = {"tables": True, "walks": False, "mixed": np.arange(len(size)) % 2 == 0}[request.param]
        return np.where(tabled, 0.01, 1e30) + 0 * size, 0 * size, size

    monkeypatch.setattr(schedule, "_table_costs", costs)
    if request.param == "mixed":
        monkeypatch.setattr(schedule, "_MIXING_GAIN", 0)
        monkeypatch.setattr(schedule, "SECTION_BYTES", 2000)
        monkeypatch.setattr(schedule.Section, "plan", lambda section: section.build())
        monkeypatch.setattr("gpushap_kernels.plans.contrast.BACKGROUND_ROWS", 4)
    return request.param
