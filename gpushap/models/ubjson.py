"""Reads Universal Binary JSON (ubjson.org), in which XGBoost serialises its models.

Typed arrays become NumPy views of the buffer, so the cost does not grow with the size of a tree.
"""

import struct
from typing import Any

import numpy as np

_FORMATS = {"i": ">b", "U": ">B", "I": ">h", "u": ">H", "l": ">i", "m": ">I", "L": ">q", "M": ">Q"}
_FORMATS |= {"d": ">f", "D": ">d"}
_NUMBERS = {ord(marker): struct.Struct(code) for marker, code in _FORMATS.items()}
_DTYPES = {ord(marker): np.dtype(code) for marker, code in _FORMATS.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_STRING, _OBJECT, _OBJECT_END, _ARRAY, _TYPED = b"S{}[$"


def loads(data: bytes | bytearray) -> Any:
    """The document in `data`, whose arrays must state their lengths, as XGBoost's do."""
    return _value(data, 0)[0]


def _value(data: bytes | bytearray, at: int) -> tuple[Any, int]:
    """The value that starts at `at`, and where it ends."""
    marker = data[at]
    if marker == _ARRAY:
        return _array(data, at + 1)
    if marker == _STRING:
        return _string(data, at + 1)
    if marker == _OBJECT:
        members, at = {}, at + 1
        while data[at] != _OBJECT_END:
            key, at = _string(data, at)
            members[key], at = _value(data, at)
        return members, at + 1
    return (_CONSTANTS[marker], at + 1) if marker in _CONSTANTS else _number(data, at)


def _number(data: bytes | bytearray, at: int) -> tuple[Any, int]:
    layout = _NUMBERS[data[at]]
    return layout.unpack_from(data, at + 1)[0], at + 1 + layout.size


def _string(data: bytes | bytearray, at: int) -> tuple[str, int]:
    length, at = _number(data, at)
    return data[at : at + length].decode(), at + length


def _array(data: bytes | bytearray, at: int) -> tuple[Any, int]:
    if data[at] == _TYPED:  # $, the type, #, the length
        length, start = _number(data, at + 3)
        array = np.frombuffer(data, _DTYPES[data[at + 1]], length, start)
        return array, start + array.nbytes
    length, at = _number(data, at + 1)
    items = []
    for _ in range(length):
        item, at = _value(data, at)
        items.append(item)
    return items, at
