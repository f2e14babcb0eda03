"""What the encoders and decoders of ready-made modules share: fixed channels, units and rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import Floats, Layout
from firmware_bridge.units import conversion
from firmware_bridge.wire.base import EncodedSensor, Samples


class Reading:
    """Turns a stream's rows into what a sensor with the given layout would have measured."""

    def __init__(self, stream: EncodedSensor, sensor: Layout) -> None:
        have = stream.layout
        if have.shape != sensor.shape or not set(sensor.channels) <= set(have.channels):
            raise FieldelmError(
                f"This format carries {sensor.describe()}, but {stream.name} has "
                f"{have.describe()}. Choose another format."
            )
        column = {name: index for index, name in enumerate(have.channels)}
        self._columns = np.array([column[name] for name in sensor.channels])
        factors = [_factors(stream, sensor, name) for name in sensor.channels]
        self._scales, self._offsets = np.array(factors).T

    def __call__(self, row: Floats) -> Floats:
        values: Floats = row[self._columns] * self._scales + self._offsets
        return values


def _factors(stream: EncodedSensor, sensor: Layout, channel: str) -> tuple[float, float]:
    source, target = stream.layout.unit_of(channel), sensor.unit_of(channel)
    factors = conversion(source, target)
    if factors is None:
        raise FieldelmError(
            f"This format carries {target}, but {stream.name} is in {source}, which cannot be "
            "converted. Choose another format."
        )
    return factors


def words(counts: Floats) -> bytes:
    """Signed 16-bit little-endian words. They saturate, and NaN becomes the lowest."""
    saturated = np.nan_to_num(np.rint(counts), nan=-32768).clip(-32768, 32767)
    return bytes(saturated.astype("<i2"))


Row = Sequence[float] | Floats


@dataclass
class _Run:
    rows: list[Row]
    layout: Layout | None
    lost: int


class RowCollector:
    """Gathers a decoder's rows into unbroken runs."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._lost = 0
        self._started = False

    def lose(self, count: int = 1) -> None:
        """Count lost rows. Before the first there are none: the stream was joined midway."""
        if self._started:
            self._lost += count

    def add(self, row: Row, layout: Layout | None) -> None:
        """Add one sample."""
        last = self._runs[-1] if self._runs and not self._lost else None
        if last and last.layout is layout and len(last.rows[0]) == len(row):
            last.rows.append(row)
        else:
            self._runs.append(_Run([row], layout, self._lost))
        self._lost, self._started = 0, True

    def take(self) -> list[Samples]:
        """The runs since the last call."""
        runs, self._runs = self._runs, []
        return [Samples(_finite_or_nan(run.rows), run.layout, lost=run.lost) for run in runs]


def _finite_or_nan(rows: list[Row]) -> Floats:
    values = np.array(rows, dtype=np.float64)
    values[np.isinf(values)] = np.nan
    return values
