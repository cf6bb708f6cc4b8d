"""Relations and the report keep to their time and memory on large inputs."""

import pickle
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpushap
from benchmarks import workloads

RELATION_ROWS, REPORT_ROWS = 200_000, 10_000_000
MOST_GB = 1.5

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")


def in_new_process(code, *arguments):
    """Seconds and peak resident GB, with start-up. Unlike getrusage, VmHWM owes nothing to the parent."""
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    command = [sys.executable, "-c", f"import pickle, sys, gpushap\n{code}\n{peak}", *map(str, arguments)]
    start = time.perf_counter()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.perf_counter() - start, int(printed.split()[-1]) * 1024 / 1e9


def test_relations_of_wide_fit_in_memory(tmp_path):
    job = workloads.xgboost_model("wide", 6), workloads.wide()[0][:RELATION_ROWS]
    (tmp_path / "job").write_bytes(pickle.dumps(job))
    code = (
        "model, X = pickle.load(open(sys.argv[1], 'rb'))\n"
        "relations = gpushap.feature_relations(model, X, device='cpu')\n"
        f"assert relations.n_rows == {RELATION_ROWS} and relations.synergy.max(axis=None) > 0.1"
    )
    seconds, peak = in_new_process(code, tmp_path / "job")
    print(f"\nrelations, {RELATION_ROWS:,} rows of wide: {seconds:.1f} s, {peak:.2f} GB")
    assert peak < MOST_GB


def test_a_report_on_ten_million_rows_takes_under_a_minute(tmp_path):
    flights = pa.Table.from_pandas(workloads.flights()[0], preserve_index=False)
    repeated = pa.concat_tables([flights] * -(-REPORT_ROWS // len(flights)))
    pq.write_table(repeated[:REPORT_ROWS], tmp_path / "flights.parquet")
    gpushap.explain_file(
        workloads.xgboost_model("flights", 6), tmp_path / "flights.parquet", tmp_path / "result"
    )
    page = tmp_path / "report.html"
    seconds, peak = in_new_process("gpushap.write_report(*sys.argv[1:])", tmp_path / "result", page)
    print(
        f"\nreport, {REPORT_ROWS:,} rows: {seconds:.1f} s, {peak:.2f} GB, page {page.stat().st_size / 1e6:.1f} MB"
    )
    assert f"{REPORT_ROWS:,} rows" in page.read_text(encoding="utf-8")
    assert seconds < 60
    assert peak < MOST_GB
