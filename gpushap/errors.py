"""The errors that gpushap raises on purpose."""

from collections.abc import Callable, Sequence
from typing import NoReturn

from gpushap_kernels.errors import DeviceError, GpushapError

__all__ = ["DeviceError", "GpushapError", "InputError", "ModelError", "lacking", "listed"]
FROM_SHAP = 'see "Coming from shap" (docs/from-shap.md)'


class InputError(GpushapError, ValueError):
    """The data, a file or an option cannot be used as given."""


class ModelError(GpushapError, ValueError):
    """The model is unfitted, unsupported or corrupt, or misbehaves when called."""


def lacking(owner: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for a place where shap has names that gpushap has not."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(f"{owner} has no attribute {name!r}. If it is one of shap's, {FROM_SHAP}")

    return refuse


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
