"""The array types that all layers share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]


def frozen(array: Any, dtype: Any = np.float64) -> Array:
    """A read-only array, so that a result cannot be changed through its members."""
    result = np.asarray(array, dtype)
    result.flags.writeable = False
    return result
