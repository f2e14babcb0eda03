"""Layers made of other layers. Unlike a Pipeline, they transform batch by batch to the end."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import clone

from export.estimators.layer import Array, Layer
from export.graphs.builder import Tensor, concatenate


class Chain(Layer):
    """Each layer reads the output of the one before."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = layers

    def _fit(self, X: Array) -> None:
        self.layers_: list[Layer] = []
        for layer in self.layers:
            X = self.layers_[-1].transform(X) if self.layers_ else X
            self.layers_.append(clone(layer).fit(X))

    def working_values(self) -> int:
        return max(layer.working_values() for layer in self.layers_)

    def forward(self, X: Array) -> Array:
        for layer in self.layers_:
            X = layer.forward(X)
        return X

    def write_graph(self, x: Tensor) -> Tensor:
        for layer in self.layers_:
            x = layer.write_graph(x)
        return x


class SideBySide(Layer):
    """Every layer reads the input, and their rows are joined."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = layers

    def _fit(self, X: Array) -> None:
        self.layers_: list[Layer] = [clone(layer).fit(X) for layer in self.layers]

    def working_values(self) -> int:
        return sum(layer.working_values() for layer in self.layers_)

    def forward(self, X: Array) -> Array:
        return np.hstack([layer.forward(X) for layer in self.layers_])

    def write_graph(self, x: Tensor) -> Tensor:
        return concatenate([layer.write_graph(x) for layer in self.layers_])
