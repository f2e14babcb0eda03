"""How much a lesson counts against the host's thousands of windows.

A weight depends on the lesson and the manifest alone. If it depended on other lessons, an undo
could not be exact.
"""

from collections.abc import Sequence

import numpy as np

from edge.arrays import Floats
from edge.model.manifest import Manifest
from edge.signals.grid import Place


def lesson_weights(places: Sequence[Place], label: str, manifest: Manifest) -> Floats:
    """A weight for each window. A long unbroken stretch repeats itself, so its windows share."""
    teaching = manifest.teaching
    weight = teaching.window_weight if label in manifest.classes else teaching.new_class_weight
    segment = np.cumsum([place.starts_segment for place in places])
    windows_in_segment = np.bincount(segment)[segment]
    weights: Floats = weight * np.minimum(1.0, teaching.full_weight_windows / windows_in_segment)
    return weights
