"""Decides where windows lie. A gap ends a segment, and each segment starts its own grid."""

import itertools
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from edge.contract import Contract, SensorSpec
from edge.signals.signal import Signal, Signals

# A window's edges lie this share of a period early, so that rounding never moves a sample across.
EDGE = 0.31

Periods = Mapping[str, float]  # sensor name -> seconds between its samples
Interval = tuple[float, float]


class Place(NamedTuple):
    """Where one window lies, in seconds of its stream."""

    start: float
    end: float
    starts_segment: bool


def periods_of(signals: Signals, contract: Contract) -> dict[str, float]:
    """Give the seconds between each sensor's samples."""
    return {s.name: 1 / (signals[s.name].rate_hz or s.rate_hz or 1.0) for s in contract.sensors}


def longest_pause(spec: SensorSpec, period: float) -> float:
    """The gap rule at the model's rate, widened for a stream that is far slower."""
    return max(spec.gap_s, 1.5 * period)


def segments(signals: Signals, contract: Contract, periods: Periods) -> list[Interval]:
    """The spans in which every sensor ran without a gap."""
    own = (_spans(signals[spec.name], spec, periods[spec.name]) for spec in contract.sensors)
    return reduce(lambda first, second: list(_overlaps(first, second)), own)


def takes(signals: Signals, contract: Contract, periods: Periods) -> list[Place]:
    """Each segment as one window, but for the scraps that a gap cut off."""
    spans = segments(signals, contract, periods)
    longest = max((end - start for start, end in spans), default=0.0)
    return [Place(start, end, True) for start, end in spans if end - start >= longest / 2]


class Grid:
    """Places each window once, however the samples are split between calls."""

    def __init__(self, contract: Contract, hop_s: float | None = None, after: float = -np.inf):
        self.contract = contract
        self._hop_s = hop_s or contract.window.hop_s
        self._origin: float | None = None  # where the current segment starts
        self._placed = 0  # windows in the current segment
        self._anchor = after  # nothing before this is needed any more

    @property
    def needed_from(self) -> float:
        """No window that is still to come starts before this time."""
        return self._anchor

    @property
    def next_end(self) -> float:
        """When the next window ends, unless a gap comes first."""
        if self._origin is None:
            return self._anchor
        return self._origin + self._placed * self._hop_s + self.contract.window.seconds

    def use(self, contract: Contract, after: float) -> None:
        """Go on with these sensors, and place no window that starts before ``after``."""
        if contract is not self.contract and _names(contract) != _names(self.contract):
            self._anchor += self._hop_s if self._placed else 0.0
            self._origin, self._placed = None, 0
        if after > self._anchor:
            self._origin, self._anchor, self._placed = None, after, 0
        self.contract = contract

    def advance(self, signals: Signals, periods: Periods) -> list[Place]:
        """The windows that these signals complete. They must reach back to the last one placed."""
        if self.contract.window.kind == "still":
            return self._stills(signals)
        if self._origin is not None and not self._is_covered(signals, periods):
            return []
        recent = {name: _from(signal, self._anchor) for name, signal in signals.items()}
        places: list[Place] = []
        for start, end in segments(recent, self.contract, periods):
            if self._origin is None or start > self._anchor:
                self._origin, self._anchor, self._placed = start, start, 0
            places += self._fill(self._origin, end + EDGE * min(periods.values()))
        return places

    def _is_covered(self, signals: Signals, periods: Periods) -> bool:
        end = self.next_end
        return all(signals[name].times[-1] + 2 * period >= end for name, period in periods.items())

    def _fill(self, origin: float, limit: float) -> Iterator[Place]:
        seconds = self.contract.window.seconds
        while (start := origin + self._placed * self._hop_s) + seconds <= limit:
            yield Place(start, start + seconds, self._placed == 0)
            self._anchor, self._placed = start, self._placed + 1

    def _stills(self, signals: Signals) -> list[Place]:
        spec = self.contract.sensors[0]
        times = signals[spec.name].times
        times = times[np.searchsorted(times, self._anchor, side="right") :]
        after_gap = np.diff(times, prepend=self._anchor) > longest_pause(spec, 1.0)
        self._anchor = float(times[-1]) if len(times) else self._anchor
        return [Place(t, t, gap) for t, gap in zip(times.tolist(), after_gap.tolist(), strict=True)]


def _names(contract: Contract) -> list[str]:
    return [spec.name for spec in contract.sensors]


def _from(signal: Signal, time: float) -> Signal:
    """The signal from its last sample at or before ``time``."""
    first = max(0, int(signal.times.searchsorted(time, side="right")) - 1)
    return signal.rows(first, len(signal))


def _spans(signal: Signal, spec: SensorSpec, period: float) -> list[Interval]:
    times = signal.times
    if not len(times):
        return []
    gaps = (times[1:] - times[:-1] > longest_pause(spec, period)).nonzero()[0].tolist()
    rows = itertools.pairwise([-1, *gaps, len(times) - 1])
    return [(times.item(before + 1), times.item(last) + period) for before, last in rows]


def _overlaps(first: list[Interval], second: list[Interval]) -> Iterator[Interval]:
    i = j = 0
    while i < len(first) and j < len(second):
        start, end = max(first[i][0], second[j][0]), min(first[i][1], second[j][1])
        if start < end:
            yield start, end
        if first[i][1] < second[j][1]:
            i += 1
        else:
            j += 1
