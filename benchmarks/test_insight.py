"""Relations, comparisons and the report keep to their time and memory on large inputs."""

import pickle
import shutil
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpushap
from benchmarks import workloads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")


def in_new_process(code, *arguments):
    """Seconds and peak resident MB, with start-up. Unlike getrusage, VmHWM owes nothing to the parent."""
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    command = [sys.executable, "-c", f"import pickle, sys, gpushap\n{code}\n{peak}", *map(str, arguments)]
    start = time.perf_counter()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.perf_counter() - start, int(printed.split()[-1]) * 1024 / 1e6


def test_relations(settings, smoke, record, tmp_path):
    X = workloads.wide()[0].head(300 if smoke else 200_000)
    (tmp_path / "job").write_bytes(pickle.dumps((workloads.xgboost_model("wide", 6), X)))
    code = (
        "model, X = pickle.load(open(sys.argv[1], 'rb'))\n"
        "relations = gpushap.feature_relations(model, X, device=sys.argv[2])\n"
        "assert relations.n_rows == len(X) and relations.synergy.max(axis=None) > 0.1"
    )
    seconds, megabytes = in_new_process(code, tmp_path / "job", "cpu" if smoke else settings.device)
    record.figure(f"Relations of {len(X):,} rows of wide: time", seconds, "s")
    record.figure(f"Relations of {len(X):,} rows of wide: peak memory", megabytes, "MB", at_most=1500)


@pytest.fixture(scope="module")
def rows(smoke):
    return 3000 if smoke else 10_000_000


@pytest.fixture(scope="module")
def result(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("insight")
    data, result = folder / "flights.parquet", folder / "result"
    flights = pa.Table.from_pandas(workloads.flights()[0], preserve_index=False)
    pq.write_table(pa.concat_tables([flights] * -(-rows // len(flights)))[:rows], data)
    gpushap.explain_file(workloads.xgboost_model("flights", 6), data, result)
    yield result
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("Cohorts", "assert sum(gpushap.importance(A, by='carrier').attrs['rows']) == rows"),
        ("Drift", "assert gpushap.drift(A, A).attrs['rows'] == (rows, rows)"),
        (
            "Joining",
            "gpushap.concat([A, A], A + '2'); assert len(gpushap.load(A + '2', [2 * rows - 1])) == 1",
        ),
        (
            "Violins and a heat map",
            "gpushap.plots.violin(A, show=False); gpushap.plots.heatmap(A, show=False)",
        ),
    ],
)
def test_folders_are_streamed(name, code, rows, result, record):
    seconds, megabytes = in_new_process(f"A, rows = sys.argv[1], {rows}\n{code}", result)
    record.figure(f"{name}, {rows:,} rows: time", seconds, "s")
    record.figure(f"{name}, {rows:,} rows: peak memory", megabytes, "MB", at_most=1000)


def test_report(rows, result, record, tmp_path):
    seconds, megabytes = in_new_process("gpushap.write_report(*sys.argv[1:])", result, tmp_path / "page.html")
    assert f"{rows:,} rows" in (tmp_path / "page.html").read_text(encoding="utf-8")
    record.figure(f"Report on {rows:,} rows: time", seconds, "s", at_most=60)
    record.figure(f"Report on {rows:,} rows: peak memory", megabytes, "MB", at_most=1500)
