"""Category sets as LightGBM and scikit-learn store them."""

import numpy as np

from gpushap_kernels.arrays import Array


def set_bits(words: Array) -> Array:
    """The positions of the bits that are set, counting from the lowest bit of the first word."""
    little_endian = np.ascontiguousarray(words, words.dtype.newbyteorder("<"))
    return np.flatnonzero(np.unpackbits(little_endian.view(np.uint8), bitorder="little"))
