"""Checks that onnxruntime's answers from a graph are the ones that Python gave."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge.arrays import Windows
from edge.model.graph import Graph
from export.graphs.readout import SCORES
from firmware_bridge.errors import FieldelmError

# Of the largest expected value. Rounding alone gives about 1e-5, but it can tip a feature that
# counts values above a threshold.
TOLERANCE = 1e-2


class ParityError(FieldelmError):
    """An exported graph does not give the answers of the model that it came from."""


def check_parity(
    graph: bytes, inputs: Windows, expected: NDArray[Any], output: str = SCORES
) -> float:
    """The largest difference, relative to the largest expected value; raises past TOLERANCE."""
    difference = np.abs(Graph(graph).run(output, inputs) - expected).max()
    error = float(difference / (np.abs(expected).max() or 1.0))
    if not error <= TOLERANCE:  # true of NaN too
        raise ParityError(
            f"The ONNX graph's {output} differ from Python's by {error:.2%}; the limit is "
            f"{TOLERANCE:.0%}. The graph computes in float32, which keeps about seven digits: "
            "subtract any large offset from the inputs, or use a larger ridge (a smaller C)."
        )
    return error
