"""One sensor's recent raw samples."""

import numpy as np

from edge.arrays import Floats
from edge.signals.signal import Signal
from firmware_bridge.layout import Layout

KEPT_S = 120.0
# A fast or large sensor keeps less than KEPT_S: this many values, or else this many rows.
KEPT_VALUES, KEPT_ROWS = 400_000, 300
LATEST_S = 10.0
LOOK_BACK = 8  # rows before those needed: a still is checked against the frames before it


class Buffer:
    """Keeps a sensor's last two minutes, with the latest seconds in one piece.

    Rows are never overwritten, so what it gives stays valid in any thread.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.most_rows = max(KEPT_ROWS, KEPT_VALUES // len(layout.channels))
        self.needed_from = np.inf  # ``latest`` reaches back to this time, whatever it costs
        self.room: Floats | None = None  # a camera's empty room, which the engine follows
        self._times, self._values = np.empty(0), np.empty((0, len(layout.channels)))
        self._pieces: tuple[Signal, ...] = (Signal(layout, self._times, self._values),)

    @property
    def latest(self) -> Signal:
        """The latest seconds, and all that coming windows need."""
        return self._pieces[-1]

    @property
    def oldest_s(self) -> float:
        """The time of the oldest sample that is still kept."""
        return float(self._pieces[0].times[0])

    def between(self, start_s: float, end_s: float) -> Signal:
        """The samples from ``start_s`` up to ``end_s``."""
        pieces = [x for x in self._pieces[:-1] if x.times[-1] >= start_s - 1] + [self.latest]
        parts = [piece.between(start_s, end_s) for piece in pieces]
        times = np.concatenate([part.times for part in parts])
        values = np.concatenate([part.values for part in parts])
        return Signal(self.layout, times, values, self.room)

    def append(self, times: Floats, values: Floats) -> None:
        """Add later samples, and drop those that are too old."""
        if len(self.latest) + len(times) > len(self._times):
            self._make_room(len(times))
        start, stop = len(self.latest), len(self.latest) + len(times)
        self._times[start:stop], self._values[start:stop] = times, values
        latest = Signal(self.layout, self._times[:stop], self._values[:stop])
        self._pieces = (*self._pieces[:-1], latest)

    def _make_room(self, arriving: int) -> None:
        first = self._first_row_to_carry()
        old, kept = self.latest.rows(0, first), self.latest.rows(first, len(self.latest))
        capacity = len(kept) + arriving + max(32, len(kept) // 4)
        self._times, self._values = np.empty(capacity), np.empty((capacity, kept.values.shape[1]))
        self._times[: len(kept)], self._values[: len(kept)] = kept.times, kept.values
        pieces = list(self._pieces[:-1])
        if len(old):
            pieces.append(Signal(self.layout, old.times.copy(), old.values.copy()))
        pieces.append(Signal(self.layout, self._times[: len(kept)], self._values[: len(kept)]))
        while len(pieces) > 1 and self._is_enough(pieces[1:]):
            del pieces[0]
        self._pieces = tuple(pieces)

    def _first_row_to_carry(self) -> int:
        times = self.latest.times
        if not len(times):
            return 0
        aged, needed = np.searchsorted(times, [times[-1] - LATEST_S, self.needed_from])
        return max(0, min(max(int(aged), len(times) - self.most_rows), int(needed) - LOOK_BACK))

    def _is_enough(self, pieces: list[Signal]) -> bool:
        seconds = pieces[-1].times[-1] - pieces[0].times[0]
        return bool(seconds >= KEPT_S) or sum(map(len, pieces)) >= self.most_rows
