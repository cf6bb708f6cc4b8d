import numpy as np
import pytest

from gpushap_kernels.plans import schedule


@pytest.fixture(params=["tables", "entries", "walks", "mixed"])
def route(request, monkeypatch):
    """Overrides the choice by cost. "entries" works out those of each call's rows, and never whole tables.

    "mixed" alternates between tables and walks, and cuts the work into sections that are not kept.
    """
    real = schedule._table_costs

    def costs(*arguments):
        size = real(*arguments).nbytes
        tabled = np.arange(len(size)) % 2 == 0 if request.param == "mixed" else request.param != "walks"
        return schedule._TableCosts(
            np.where(tabled, 0.01, 1e30) + np.zeros(len(size)), *np.ones((3, len(size))), size
        )

    monkeypatch.setattr(schedule, "_table_costs", costs)
    monkeypatch.setattr(schedule.Deferral, "serves", lambda *_: request.param == "entries")
    if request.param == "mixed":
        monkeypatch.setattr(schedule, "_MIXING_GAIN", 0)
        monkeypatch.setattr(schedule, "SECTION_BYTES", 2000)
        monkeypatch.setattr(schedule.Section, "plan", lambda section: section.build())
        monkeypatch.setattr("gpushap_kernels.plans.contrast.BACKGROUND_ROWS", 4)
    return request.param
