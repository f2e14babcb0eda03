"""A small picture of the warm region, centred on it wherever it is in the frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from export.estimators.layer import Array, Values
from export.methods.auto.operations import interpolate, positive_part, shares

SIDE = 6
REACH = 0.4  # from the centre, where the frame reaches 1


@dataclass(frozen=True, eq=False)
class CloseUp:
    places: Array  # (slices * pixels, 2): x and y of each value, from -1 to 1
    offsets: Array  # (rows, columns, 2): where to sample, from the centre

    @classmethod
    def of(cls, images: Array) -> Self:
        _, slices, rows, columns = images.shape
        places = np.tile(_lattice(rows, columns).reshape(-1, 2), (slices, 1))
        offsets = REACH * _lattice(min(rows, SIDE), min(columns, SIDE))
        return cls(places.astype(images.dtype), offsets.astype(images.dtype))

    @property
    def pixels(self) -> int:
        return self.offsets[..., 0].size

    def cut(self, images: Values) -> Values:
        """Every slice of a clip is cut at the same place, so that movement shows."""
        warmth = shares((positive_part(images) * images).reshape(-1, len(self.places)))
        return interpolate(images, (warmth @ self.places).reshape(-1, 1, 1, 2) + self.offsets)


def _lattice(rows: int, columns: int) -> Array:
    return np.stack(np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows)), axis=2)
