"""Sets the features of every sensor side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from edge.arrays import Windows
from edge.contract import SensorSpec
from export.estimators.layer import Values, batches, new_seed, sample_rows
from export.graphs.builder import concatenate
from export.methods.auto.blocks import FITTING_EXAMPLES, Block, BlockLayer
from export.methods.auto.frames import FrameFeatures
from export.methods.auto.motion import MotionFeatures
from export.methods.base import Examples
from firmware_bridge.layout import MOTION_CHANNELS


@dataclass(frozen=True, eq=False)
class SensorFeatures:
    """One fitted feature layer for each sensor."""

    layers: Mapping[str, BlockLayer]

    @classmethod
    def fit(cls, examples: Examples, random: np.random.RandomState) -> Self:
        """Fit the kind of layer that suits each sensor."""
        return cls(
            {
                spec.name: _layer_for(spec, new_seed(random)).fit(
                    sample_rows(examples.inputs[spec.name], FITTING_EXAMPLES, random)
                )
                for spec in examples.contract.sensors
            }
        )

    @property
    def blocks(self) -> list[Block]:
        """The block of each column."""
        return [
            block._replace(sensor=sensor)
            for sensor, layer in self.layers.items()
            for block in layer.blocks_
        ]

    def forward(self, inputs: Mapping[str, Values]) -> Values:
        """Compute the features of one batch."""
        return concatenate([layer.forward(inputs[name]) for name, layer in self.layers.items()])

    def batches(self, inputs: Windows) -> Iterator[Windows]:
        """The inputs, few enough at a time that the work on them stays in the processor's cache."""
        count = len(next(iter(inputs.values())))
        for rows in batches(count, 4 * sum(x.working_values() for x in self.layers.values())):
            yield {name: inputs[name][rows] for name in self.layers}

    def transform(self, inputs: Windows) -> Values:
        """Compute the features of any number of windows."""
        return np.concatenate([self.forward(batch) for batch in self.batches(inputs)])

    def varied(self, inputs: Windows, random: np.random.RandomState) -> Windows:
        """Give the windows as a slightly different set-up might have recorded them."""
        return {name: layer.varied(inputs[name], random) for name, layer in self.layers.items()}


def _layer_for(spec: SensorSpec, seed: int) -> BlockLayer:
    if spec.shape:
        return FrameFeatures(seed)
    triples = (MOTION_CHANNELS[:3], MOTION_CHANNELS[3:])
    present = [names for names in triples if set(names) <= set(spec.channels)]
    return MotionFeatures([tuple(map(spec.channels.index, names)) for names in present], seed)
