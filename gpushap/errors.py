"""The errors that gpushap raises on purpose."""

from collections.abc import Sequence

from gpushap_kernels.errors import DeviceError, GpushapError

__all__ = ["DeviceError", "GpushapError", "InputError", "ModelError", "listed"]


class InputError(GpushapError, ValueError):
    """The data, a file or an option cannot be used as given."""


class ModelError(GpushapError, ValueError):
    """The model is unfitted, unsupported or corrupt, or misbehaves when called."""


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
