"""Array type aliases."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
AnyArray: TypeAlias = Any  # NumPy or CuPy, which must not be imported for an annotation
