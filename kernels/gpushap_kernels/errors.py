"""The errors that kernels raise. `gpushap.errors` exports them."""


class GpushapError(Exception):
    """Base class of the errors that gpushap raises on purpose."""


class DeviceError(GpushapError, RuntimeError):
    """The GPU is missing, too small for the job, or disagrees with the CPU."""
