"""A comparison survives its peers, and says what went wrong with each."""

import json
import os
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from gpushap.cli.benchmark import benchmark
from gpushap.comparison import contenders, trial
from gpushap.comparison.contenders import Contender, Task
from gpushap.comparison.results import Result, as_text, judge
from gpushap.comparison.trial import Timing, run_trial

TASK = Task(None, pd.DataFrame({"a": np.arange(10.0)}), n_outputs=1, threads=1)


def crashes(task, X):
    os._exit(3)


def hangs(task, X):
    time.sleep(600)


def raises(task, X):
    raise ValueError("no\nsuch model")


def echoes(task, X):
    return X.to_numpy()


@pytest.mark.parametrize(
    ("peer", "limit", "fault"),
    [
        (crashes, 90, "crashed, with the exit status 3"),
        (hangs, 1, "one call took more than 1 s"),
        (raises, 90, "raised ValueError: no such model"),
    ],
)
def test_a_failing_peer_costs_only_its_own_line(peer, limit, fault):
    assert run_trial(Contender("peer", "peer", peer), TASK, limit) == fault


def test_a_gpu_peer_that_never_touches_a_gpu_is_found_out():
    assert (
        run_trial(Contender("peer", "peer", echoes, "cuda"), replace(TASK, device="cuda"))
        == "fell back to the CPU"
    )


@pytest.mark.parametrize(("per_row", "takes_all"), [(1e-6, True), (1e-2, False)])
def test_a_slow_peer_takes_fewer_rows_and_its_fixed_cost_counts_once(per_row, takes_all):
    timing = trial._measure(
        lambda rows: Timing(2 + per_row * min(rows, 10**6), min(rows, 10**6), None), 10**6
    )
    assert timing.seconds == pytest.approx(2 + per_row * 10**6)
    assert (timing.rows == 10**6) == takes_all


@pytest.mark.parametrize(
    ("values", "fault"),
    [
        ([[1.0], [2.0]], None),
        ([[1.0], [2.1]], "differ"),
        ([[1.0], [np.nan]], "not finite"),
        ([1.0, 2.0], "shape"),
    ],
)
def test_values_are_compared(values, fault):
    ours = Timing(2.0, 2, np.array([[1.0], [2.0]]))
    result = judge(Contender("peer", "peer", echoes), Timing(6.0, 2, np.array(values)), ours)
    assert result.ratio == 3
    assert result.fault is None if fault is None else fault in result.fault


def test_the_command_compares_a_model_file_with_its_library(tmp_path, monkeypatch):
    from tests.models.zoo import ZOO

    case, everyone = ZOO["xgboost_categories"](), contenders.peers_for
    monkeypatch.setattr(contenders, "peers_for", lambda task: everyone(task)[:1])
    case.model.save_model(tmp_path / "model.json")
    case.X.to_csv(tmp_path / "rows.csv", index=False)
    paths = [str(tmp_path / name) for name in ("model.json", "rows.csv", "out.json")]
    done = CliRunner().invoke(benchmark, [*paths[:2], "--rows", "50", "--device", "cpu", "--json", paths[2]])
    assert done.exit_code == 0, done.output
    ours, theirs = json.loads((tmp_path / "out.json").read_text())
    assert (ours["name"], theirs["name"], theirs["rows_run"], theirs["fault"]) == (
        "gpushap",
        "xgboost",
        50,
        None,
    )
    assert theirs["difference"] < 1e-5


def test_the_columns_stay_apart_for_a_peer_that_is_a_million_times_slower():
    slow = Result("shap", "1.0", 40.0, 120, 1_234_567.0, 2e-7)
    assert as_text([slow], 200).splitlines()[1].split() == [
        "shap",
        "1.0",
        "5",
        "1,234,567.0x",
        "120",
        "2e-07",
    ]
