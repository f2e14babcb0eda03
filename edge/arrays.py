"""Names for the array types that cross module boundaries."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

# Sensor name -> (n, samples, channels) or (n, frames, rows, columns)
Windows = Mapping[str, Floats32]
