"""The array types that cross module boundaries."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

# Sensor name -> (n, samples, channels) or (n, frames, rows, columns)
Windows = Mapping[str, Floats32]


def is_finite(array: Floats | Floats32) -> bool:
    """One product settles the usual case, in a fraction of the time for one window."""
    return math.isfinite(np.vdot(array, array)) or bool(np.isfinite(array).all())
