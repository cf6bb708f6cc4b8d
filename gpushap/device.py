"""Chooses where to compute."""

from typing import Literal, NamedTuple

from gpushap.errors import DeviceError
from gpushap.settings import require_choice


class Device(NamedTuple):
    kind: Literal["cpu", "cuda"]
    reason: str


def choose_device(requested: str) -> Device:
    require_choice("device", requested, ("auto", "cpu", "cuda"))
    if requested == "cuda":
        raise DeviceError("this build has no CUDA back end")
    return Device("cpu", "this build has no CUDA back end")
