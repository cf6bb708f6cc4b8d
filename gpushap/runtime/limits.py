"""The CPU and memory limits of a container or a batch scheduler, from Linux's control groups."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path

ROOT, OWN = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@functools.cache
def cpu_limit() -> float:
    """In cores, or infinity."""
    shares = [_numbers(folder / "cpu.max") for folder in _folders("")]
    shares += [
        _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        for folder in _folders("cpu")
    ]
    return min((share[0] / share[1] for share in shares if len(share) == 2), default=math.inf)


def memory_left() -> float:
    """In bytes, or infinity. Cached files do not count, since they give way."""
    left = [math.inf]
    for controller, limit, used, cached in (
        ("", "memory.max", "memory.current", "inactive_file"),
        ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    ):
        for folder in _folders(controller):
            if most := _numbers(folder / limit):
                counts = dict(line.split() for line in _text(folder / "memory.stat").splitlines())
                left.append(most[0] - sum(_numbers(folder / used)) + int(counts.get(cached, 0)))
    return min(left)


def _folders(controller: str) -> Iterator[Path]:
    """This process's group and those above it. Version 2 has one tree, whose controller is ""."""
    for line in _text(OWN).splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (ROOT / controller / folder for folder in (own, *own.parents))


def _numbers(path: Path) -> list[int]:
    """Without "max" and -1, which mean that there is no limit."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
