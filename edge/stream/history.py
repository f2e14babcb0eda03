"""One sensor's recent raw samples."""

import numpy as np

from edge.arrays import Floats
from edge.signals.signal import Signal
from firmware_bridge.stream import Layout

KEPT_S = 120.0
KEPT_VALUES = 1_000_000  # a fast or large sensor keeps less than KEPT_S


class History:
    """Rows are never overwritten, so a ``signal`` stays valid in any thread."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.needed_s = 0.0  # kept whatever it costs: the model's window
        self._times, self._values = np.empty(0), np.empty((0, len(layout.channels)))
        self.signal = Signal(layout, self._times, self._values)

    def append(self, times: Floats, values: Floats) -> None:
        if len(self.signal) + len(times) > len(self._times):
            self._move_house(len(times))
        start, stop = len(self.signal), len(self.signal) + len(times)
        self._times[start:stop], self._values[start:stop] = times, values
        self.signal = Signal(self.layout, self._times[:stop], self._values[:stop])

    def _move_house(self, arriving: int) -> None:
        times, width = self.signal.times, len(self.layout.channels)
        first = 0
        if len(times):
            aged, needed = np.searchsorted(times, times[-1] - np.array([KEPT_S, self.needed_s]))
            first = max(0, min(max(int(aged), len(times) - KEPT_VALUES // width), int(needed) - 1))
        kept = self.signal.rows(first, len(times))
        capacity = len(kept) + arriving + max(64, len(kept) // 8)
        self._times, self._values = np.empty(capacity), np.empty((capacity, width))
        self._times[: len(kept)], self._values[: len(kept)] = kept.times, kept.values
        self.signal = Signal(self.layout, self._times[: len(kept)], self._values[: len(kept)])
