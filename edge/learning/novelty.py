"""How far a window is from everything that was learned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats32

SMOOTHED_WINDOWS = 5
REFERENCES_PER_LESSON = 32


@dataclass(frozen=True, eq=False)
class Novelty:
    """The distance to the nearest reference, in a space whitened within classes."""

    projection: Floats32  # (hidden, k)
    references: Floats32  # (r, k): learned windows, projected

    def distances(self, hidden: Floats32) -> Floats32:
        offsets = (self.references - point for point in hidden @ self.projection)
        nearest = [np.einsum("ij,ij->i", offset, offset).min() for offset in offsets]
        return np.sqrt(np.array(nearest, dtype=np.float32))

    def references_for(self, hidden: Floats32) -> Floats32:
        """A spread of one lesson's rows, projected."""
        return hidden[:: -(-len(hidden) // REFERENCES_PER_LESSON)] @ self.projection

    def including(self, references: Sequence[Floats32]) -> "Novelty":
        return Novelty(self.projection, np.concatenate([self.references, *references]))
