"""Layers made of other layers. Unlike a Pipeline, they transform batch by batch to the end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from sklearn.base import clone

from export.estimators.layer import Array, Layer, Values
from export.graphs.builder import concatenate


@dataclass(eq=False, repr=False)
class Chain(Layer):
    """Each layer reads the output of the one before."""

    layers: Sequence[Layer]

    def _fit(self, X: Array) -> None:
        self.layers_: list[Layer] = []
        for layer in self.layers:
            X = self.layers_[-1].transform(X) if self.layers_ else X
            self.layers_.append(clone(layer).fit(X))

    def working_values(self) -> int:
        """Count what the widest layer holds."""
        return max(layer.working_values() for layer in self.layers_)

    def forward(self, X: Values) -> Values:
        """Pass a batch through the layers in turn."""
        for layer in self.layers_:
            X = layer.forward(X)
        return X


@dataclass(eq=False, repr=False)
class SideBySide(Layer):
    """Every layer reads the input, and their rows are joined."""

    layers: Sequence[Layer]

    def _fit(self, X: Array) -> None:
        self.layers_: list[Layer] = [clone(layer).fit(X) for layer in self.layers]

    def working_values(self) -> int:
        """Count what all the layers hold."""
        return sum(layer.working_values() for layer in self.layers_)

    def forward(self, X: Values) -> Values:
        """Join the layers' rows."""
        return concatenate([layer.forward(X) for layer in self.layers_])


@dataclass(eq=False, repr=False)
class Columns(Layer):
    """Takes a run of each flattened example, from ``start``, and gives it a shape."""

    start: int
    shape: Sequence[int]

    def _fit(self, X: Array) -> None:
        self.stop_ = self.start + math.prod(self.shape)

    def forward(self, X: Values) -> Values:
        """Cut the run out of each example."""
        return X.reshape(-1, self.input_size)[:, self.start : self.stop_].reshape(-1, *self.shape)


def each_part(parts: Sequence[tuple[Sequence[int], Sequence[Layer]]]) -> SideBySide:
    """Splits a row into parts of these shapes, and passes each through its own layers."""
    starts = accumulate((math.prod(shape) for shape, _ in parts), initial=0)
    placed = zip(starts, parts, strict=False)
    return SideBySide([Chain([Columns(start, shape), *rest]) for start, (shape, rest) in placed])
