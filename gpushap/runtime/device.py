"""Chooses where to compute."""

from typing import Literal, NamedTuple

from gpushap.errors import DeviceError
from gpushap.validation import require_choice
from gpushap_kernels.cuda import runtime


class Device(NamedTuple):
    kind: Literal["cpu", "cuda"]
    reason: str


def choose_device(requested: str) -> Device:
    """A working GPU, else the CPU, for "auto". "cuda" never falls back: it says what is missing."""
    require_choice("device", requested, ("auto", "cpu", "cuda"))
    if requested == "cpu":
        return Device("cpu", "the CPU was asked for")
    usable, reason = runtime.probe()
    if requested == "cuda" and not usable:
        raise DeviceError(f'device="cuda" cannot be used: {reason}')
    return Device("cuda" if usable else "cpu", reason)
