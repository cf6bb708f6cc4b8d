"""Starts or joins a Dask cluster, and runs a job's tasks on it."""

import importlib.metadata
import logging
import os
import pickle
import threading
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gpushap.batch.recipe import Recipe
from gpushap.batch.writing import Explained
from gpushap.errors import GpushapError, InputError
from gpushap.readers.stream import Part
from gpushap.results.explanation import Explanation
from gpushap.runtime.device import choose_device
from gpushap.runtime.settings import resolve_settings
from gpushap_kernels.cuda import runtime

try:
    import dask
    import distributed
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError
except ImportError as error:
    raise InputError(f"a cluster needs Dask ({error}): install gpushap[dask]") from None

_LOOPBACK = "127.0.0.1"
_RECOUNT = 8  # tasks, after which the workers are counted again
# A terminal sends Ctrl-C to every process of the job. The one that started the workers closes them.
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"
_log = logging.getLogger("gpushap")


class _Resident(distributed.WorkerPlugin):
    """Holds the model on a worker. The scheduler also sends it to one that joins or restarts later."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._explainer = recipe, None

    def setup(self, worker: Any) -> None:
        self._building = threading.Lock()

    def explain(self, part: Part) -> Explanation:
        with self._building:
            if self._explainer is None:
                self._explainer = self._recipe.make_explainer()
        return self._recipe.explain(self._explainer, part)


def explain_part(plugin: str, part: Part) -> Explanation:
    """On a worker. The plugin is gone once its job has been stopped."""
    return distributed.get_worker().plugins[plugin].explain(part)


def _call(parcel: bytes) -> Any:
    function, item = pickle.loads(parcel)
    return function(item)


def _describe_worker(device: str) -> tuple[str, str]:
    return choose_device(device).kind, importlib.metadata.version("gpushap")


@dataclass(frozen=True)
class Cluster:
    client: Any
    device: str
    threads: int  # for each task

    @property
    def slots(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    @contextmanager
    def holding(self, recipe: Recipe) -> Iterator[str]:
        """Gives the name under which each worker has the model."""
        name = f"gpushap-{uuid.uuid4().hex}"
        self.client.register_plugin(_Resident(recipe.on(self.device, n_jobs=self.threads)), name=name)
        try:
            yield name
        finally:
            if self.client.status == "running":  # the scheduler may be what was lost
                self.client.unregister_worker_plugin(name)

    def map(
        self, function: Callable[[Any], Any], items: Iterable[Any], ahead: int = 16
    ) -> Generator[Any, None, None]:
        """In order, with at most `ahead` tasks waiting for each of the workers' threads."""
        running: deque[tuple[Any, Any]] = deque()
        try:
            for number, item in enumerate(items):
                if not number % _RECOUNT:
                    most = ahead * self.slots
                # Pickled here, or Dask would search the item for tasks and rebuild it.
                parcel, key = pickle.dumps((function, item), protocol=5), f"gpushap-{uuid.uuid4().hex}"
                task = self.client.submit(_call, parcel, key=key, priority=-number)
                running.append((getattr(item, "first_row", None), task))
                while len(running) > most:
                    yield _collect(*running.popleft())
            while running:
                yield _collect(*running.popleft())
        except (CancelledError, CommClosedError, ClosedClientError) as error:
            raise ConnectionError(f"the Dask scheduler was lost ({error})") from None
        finally:
            if self.client.status == "running":
                self.client.cancel([future for _, future in running])

    def compute(self, recipe: Recipe, parts: Iterable[Part]) -> Generator[Explained, None, None]:
        """For workers that cannot see the files: each part's rows go to them, and its values come back."""
        waiting: deque[Part] = deque()

        def sent() -> Iterator[Part]:
            for part in parts:
                waiting.append(part)
                yield replace(part, kept=None)

        with self.holding(recipe) as name, closing(self.map(partial(explain_part, name), sent(), 2)) as found:
            for e in found:
                yield waiting.popleft(), e


def _collect(first_row: int | None, future: Any) -> Any:
    try:
        return future.result()
    except distributed.KilledWorker:
        task = "one of the job's files" if first_row is None else f"the part at row {first_row:,}"
        raise GpushapError(f"every worker that took {task} died, perhaps for lack of memory") from None


@contextmanager
def open_cluster(workers: int | None, scheduler: str | None, device: str) -> Iterator[Cluster]:
    """Starts that many workers on this machine, or joins a scheduler."""
    with ExitStack() as stack:
        # A part is sent within its task, so that the scheduler can give it to another worker.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}))
        if workers is None:
            client = stack.enter_context(_join(scheduler))
            yield Cluster(client, _device_of_workers(client, device), 1)
            return
        settings = resolve_settings(device)
        local = stack.enter_context(_start(workers, _visible_gpus() if settings.device == "cuda" else []))
        client = stack.enter_context(distributed.Client(local, set_as_default=False))
        yield Cluster(client, settings.device, max(settings.threads // workers, 1))


def _join(address: str | None) -> Any:
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot join the Dask scheduler {address!r}: {error}") from None


def _device_of_workers(client: Any, requested: str) -> str:
    """One device for all, since the CPU's values and a GPU's differ in their last bits."""
    if not client.nthreads():
        _log.info("Waiting for a worker to join the scheduler")
        client.wait_for_workers(1)
    kinds, versions = zip(*client.run(_describe_worker, requested).values(), strict=True)
    own = importlib.metadata.version("gpushap")
    if others := set(versions) - {own}:
        raise InputError(
            f"this is gpushap {own}, but a worker has {others.pop()}: install one version on all"
        )
    return "cuda" if set(kinds) == {"cuda"} else "cpu"


def _visible_gpus() -> list[str]:
    count, listed = runtime.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else [str(number) for number in range(count)]


def worker_specs(count: int, gpus: list[str]) -> dict[int, dict[str, Any]]:
    """The GPUs are dealt out in turn, and each worker sees only its own."""
    common = {"host": _LOOPBACK, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.ERROR}
    common |= {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0", "preload": [_IGNORE_CTRL_C]}
    return {
        number: {
            "cls": distributed.Nanny,
            "options": common | {"env": {"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus else {}},
        }
        for number in range(count)
    }


def _start(workers: int, gpus: list[str]) -> Any:
    options = {"host": _LOOPBACK, "port": 0, "dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    scheduler = {"cls": distributed.Scheduler, "options": options}
    return distributed.SpecCluster(worker_specs(workers, gpus), scheduler, silence_logs=logging.ERROR)
