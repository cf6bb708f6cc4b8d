"""The options of the benchmark command, and the fixtures through which benchmarks report."""

import contextlib
from pathlib import Path

import pytest

from benchmarks.processors import PROCESSORS, Worker, worker_at
from benchmarks.record import Record
from gpushap.runtime.settings import resolve_settings

RECORD = pytest.StashKey[Record]()


def pytest_addoption(parser):
    group = parser.getgroup("gpushap")
    group.addoption("--device", default="auto", choices=["auto", "cpu", "cuda"])
    group.addoption("--host-build", action="store_true", help="run the CUDA code on the CPU; implies --smoke")
    group.addoption("--peers", help="names with commas between; by default, all that are installed")
    group.addoption("--against", metavar="COMMIT", help="also time the tree workloads at that commit")
    group.addoption("--smoke", action="store_true", help="a few rows and no targets: tests the benchmarks")
    group.addoption(
        "--out", type=Path, default=Path("benchmark-output"), help="for the JSON, table and chart"
    )


@pytest.fixture(scope="session")
def settings(request):
    """Where gpushap runs, and with how many threads."""
    from tests import cuda_host

    on_host = request.config.getoption("--host-build")
    with cuda_host.installed() if on_host else contextlib.nullcontext():
        yield resolve_settings("cuda" if on_host else request.config.getoption("--device"))


@pytest.fixture(scope="session")
def smoke(request):
    return request.config.getoption("--smoke") or request.config.getoption("--host-build")


@pytest.fixture(scope="session")
def workers():
    """A process for each processor that this machine can stand for."""
    started = {name: Worker(environment) for name, environment in PROCESSORS.items()}
    yield started
    for worker in started.values():
        worker.close()


@pytest.fixture(scope="session")
def earlier(request, tmp_path_factory):
    """The process for --against, or None."""
    commit = request.config.getoption("--against")
    with (
        contextlib.closing(worker_at(commit, tmp_path_factory.mktemp("earlier")))
        if commit
        else contextlib.nullcontext() as worker
    ):
        yield worker


@pytest.fixture(scope="session")
def _record(request, settings, smoke):
    request.config.stash[RECORD] = Record(settings, smoke)
    return request.config.stash[RECORD]


@pytest.fixture
def record(_record, pytestconfig):
    """A benchmark fails at its end if it missed a target, so that all its figures are kept."""
    before = len(_record.figures)
    yield _record
    _record.write(
        pytestconfig.getoption("--out"), with_chart=False
    )  # a run that is stopped keeps its figures
    missed = [figure.name for figure in _record.figures[before:] if figure.met is False]
    assert not missed, f"missed: {missed}"


@pytest.fixture
def timed(benchmark, smoke):
    """Gives a function's result and its median seconds over three runs, after one to warm up."""

    def run(function):
        result = benchmark.pedantic(function, rounds=1 if smoke else 3, warmup_rounds=0 if smoke else 1)
        return result, benchmark.stats["median"]

    return run


def pytest_terminal_summary(terminalreporter, config):
    if record := config.stash.get(RECORD, None):
        record.write(config.getoption("--out"))
        terminalreporter.write_line(f"\n{record.as_markdown()}\nWritten to {config.getoption('--out')}")


def pytest_collection_modifyitems(items):
    """The tree engine's figures come first, in case a run is stopped."""
    first = ["test_trees", "test_few_rows", "test_resources", "test_peak"]
    items.sort(key=lambda item: [*first, item.path.stem].index(item.path.stem))
