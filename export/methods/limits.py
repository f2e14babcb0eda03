"""Refuses a job that is too large for the device or the host, before anything is allocated."""

import math
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from edge.contract import Contract
from edge.model.manifest import MAX_HIDDEN
from export.methods.base import UnsuitableMethodError

# Of the smallest device's 512 MB, about this much is left beside the system and the service.
DEVICE_LIMIT_MB = 300
HOST_LIMIT_MB = 4000

# The types of options
Count = Annotated[int, Meta(ge=1, le=100_000)]
Whole = Annotated[int, Meta(ge=0, le=100_000)]
Side = Annotated[int, Meta(ge=1, le=128)]
Positive = Annotated[float, Meta(ge=1e-9, le=1e9)]
Share = Annotated[float, Meta(ge=0, le=1)]


@dataclass(frozen=True)
class Footprint:
    """What a method would allocate, counted in numbers."""

    hidden: int
    weights: int  # in the graph
    per_window: int  # held for every training window at once, beyond its input and hidden row
    scratch: int = 0  # held while one window passes through the graph

    @property
    def device_mb(self) -> float:
        """The readout's A and P in float64; the graph as a file and loaded; a batch of eight."""
        return (12 * self.hidden**2 + 8 * self.weights + 32 * self.scratch) / 1e6

    def host_mb(self, contract: Contract, windows: int) -> float:
        """Estimate the memory that training on so many windows takes."""
        per_window = 3 * input_values(contract) + 2 * self.hidden + self.per_window
        return 4 * windows * per_window / 1e6 + 4 * self.device_mb

    def check(self, contract: Contract, windows: int, advice: str) -> None:
        """Refuse a job past a limit. ``advice`` names the options that make the model smaller."""
        if self.hidden > MAX_HIDDEN:
            raise UnsuitableMethodError(
                f"This method would have {self.hidden:,} hidden units on this data; the limit is "
                f"{MAX_HIDDEN:,}. {advice}"
            )
        if self.device_mb > DEVICE_LIMIT_MB:
            raise UnsuitableMethodError(
                f"This method's model would need about {self.device_mb:,.0f} MB on the device; "
                f"the limit is {DEVICE_LIMIT_MB} MB. {advice}"
            )
        if (host_mb := self.host_mb(contract, windows)) > HOST_LIMIT_MB:
            raise UnsuitableMethodError(
                f"This method would need about {host_mb:,.0f} MB to train on {windows:,} windows; "
                f"the limit is {HOST_LIMIT_MB:,} MB. Use a longer --hop or fewer recordings."
            )


def input_values(contract: Contract) -> int:
    """Count the numbers in one window of all the sensors."""
    return sum(math.prod(sensor.input_shape) for sensor in contract.sensors)
