"""A feature map for a layer that reads all the sensors' windows as one row."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats32, Windows
from export.estimators.layer import Layer, batches
from export.graphs.builder import Tensor, concatenate
from export.methods.base import Examples


def joined_rows(examples: Examples) -> Floats32:
    """Each example's windows, flattened and set side by side in the contract's order."""
    return _join(examples.inputs, _sensor_names(examples), slice(None))


@dataclass(frozen=True, eq=False)
class Joined:
    sensors: tuple[str, ...]
    layer: Layer  # fitted on joined rows

    @classmethod
    def of(cls, examples: Examples, layer: Layer) -> "Joined":
        return cls(_sensor_names(examples), layer)

    def transform(self, inputs: Windows) -> Floats32:
        count = len(inputs[self.sensors[0]])
        hidden = np.empty((count, *self.layer.output_shape_), np.float32)
        for batch in batches(count, self.layer.working_values()):
            hidden[batch] = self.layer.forward(_join(inputs, self.sensors, batch))
        return hidden

    def write_graph(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.layer.write_graph(
            concatenate([inputs[name].flatten() for name in self.sensors])
        )


def _sensor_names(examples: Examples) -> tuple[str, ...]:
    return tuple(sensor.name for sensor in examples.contract.sensors)


def _join(inputs: Windows, sensors: tuple[str, ...], rows: slice) -> Floats32:
    windows = [inputs[name][rows] for name in sensors]
    return np.hstack([window.reshape(len(window), -1) for window in windows], dtype=np.float32)
