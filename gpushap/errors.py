"""The errors that gpushap raises on purpose."""

from gpushap_kernels.errors import DeviceError, GpushapError

__all__ = ["DeviceError", "GpushapError", "InputError", "ModelError"]


class InputError(GpushapError, ValueError):
    """The data, a file or an option cannot be used as given."""


class ModelError(GpushapError, ValueError):
    """The model is unfitted, unsupported or corrupt, or misbehaves when called."""
