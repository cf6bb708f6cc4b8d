"""Checks on a GPU's arrays that do not make the host wait until a whole batch has been launched."""

from collections.abc import Callable
from contextvars import ContextVar

from gpushap_kernels.arrays import AnyArray
from gpushap_kernels.cuda import runtime

_verdicts: ContextVar[list[AnyArray] | None] = ContextVar("verdicts", default=None)


def holds(conditions: AnyArray) -> bool:
    """Whether all are true. Within `checked_afterwards`, those on a GPU are taken to be."""
    if (verdicts := _verdicts.get()) is None or not runtime.is_device_array(conditions):
        return bool(conditions.all())
    verdicts.append(conditions.all())
    return True


def checked_afterwards(work: Callable[[], None]) -> None:
    """If one of its checks proves false, `work` runs again with each made at once, to raise its own error."""
    verdicts: list[AnyArray] = []
    token = _verdicts.set(verdicts)
    try:
        work()
    except Exception:  # perhaps only a consequence of what a check would have stopped
        if _all(verdicts):
            raise
    finally:
        _verdicts.reset(token)
    if not _all(verdicts):
        work()


def _all(verdicts: list[AnyArray]) -> bool:
    return not verdicts or bool(runtime.xp().stack(verdicts).all())
