"""Features come in named blocks, which are weighted as wholes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from export.estimators.layer import Array, Layer, Values
from export.graphs.builder import concatenate

FITTING_EXAMPLES = 512  # enough to fix scales and filters


class Block(NamedTuple):
    name: str
    prior: float = 1.0  # its share of the energy, before the data has a say


class BlockLayer(Layer):
    """A transformer that says which block each of its columns belongs to."""

    blocks_: list[Block]  # one for each column

    def forward(self, X: Values) -> Values:
        return concatenate(self._parts(X))

    def _parts(self, X: Values) -> Sequence[Values]:
        """The columns, as several (n, columns) parts."""
        raise NotImplementedError

    def varied(self, X: Array, random: np.random.RandomState) -> Array:
        """The examples as a slightly different set-up might have recorded them."""
        raise NotImplementedError
