"""The one path from raw signals to a graph's inputs, for training, files, streams and lessons.

A window is made from its own samples and, for a camera in a room, one picture of that room. A
lesson keeps both, so a window is the same wherever it is cut.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from edge.arrays import Floats, Floats32, Windows
from edge.contract import Contract, Room, SensorSpec
from edge.signals.conform import Conformed, check_fit, conform, match_sensors
from edge.signals.faults import FROZEN_FRAMES, Fault, find_faults
from edge.signals.grid import EDGE, Grid, Periods, Place, periods_of, takes
from edge.signals.readings import Readings
from edge.signals.resample import resample
from edge.signals.room import RoomFollower, room_change
from edge.signals.signal import Signal, Signals, gap_at

BATCH = 8  # windows at a time; larger batches are no faster and take far more memory
STRETCH_S = 2.0  # of samples in which to look for faults, with no model to give a window


@dataclass(eq=False, slots=True)
class Cut:
    """Some windows as a graph takes them, and what was measured of their samples."""

    places: Sequence[Place]
    inputs: Windows
    faults: list[list[Fault]]  # for each window; empty lists if they were not looked for
    readings: list[Readings]  # likewise

    @classmethod
    def of(
        cls,
        contract: Contract,
        places: Sequence[Place],
        samples_of: Callable[[SensorSpec], Iterable[tuple[Conformed, slice, slice]]],
        check: bool,
    ) -> "Cut":
        """``samples_of`` gives, for each place, its rows and the rows to look for faults in."""
        inputs: dict[str, Floats32] = {}
        cut = cls(places, inputs, [[] for _ in places], [Readings() for _ in places])
        for spec in contract.sensors:
            windows = np.empty((len(places), *spec.window_shape), dtype=np.float32)
            for index, (signal, rows, context) in enumerate(samples_of(spec)):
                windows[index] = _window(signal, rows, spec)
                if check:
                    cut._check(index, signal, rows, find_faults(signal, context, spec), spec)
            inputs[spec.name] = graph_input(windows, spec)
        return cut

    def _check(
        self, index: int, signal: Conformed, rows: slice, faults: list[Fault], spec: SensorSpec
    ) -> None:
        self.faults[index] += faults
        if not (faults and any(fault.blinds for fault in faults)):
            self.readings[index].add(*signal.sound_rows(rows), spec)
        if signal.too_hot is not None and signal.too_hot[rows].mean() >= 0.5:
            self.readings[index].is_too_hot = True

    def __len__(self) -> int:
        return len(self.places)

    @property
    def times(self) -> Floats:
        """When each window ends."""
        return np.array([place.end for place in self.places])


@dataclass(frozen=True, eq=False)
class Cutter:
    """Signals that are known to fit a contract."""

    contract: Contract
    signals: Signals
    periods: Periods
    followers: Mapping[str, RoomFollower] | None = None  # of a stream, which is cut in order

    @classmethod
    def of(cls, signals: Signals, contract: Contract) -> "Cutter":
        """Match whole signals to a contract; raises ContractError if they do not fit."""
        matched = match_sensors(signals, contract)
        for spec in contract.sensors:
            signal = matched[spec.name]
            check_fit(signal.layout, signal.rate_hz, spec, contract.window.seconds)
        return cls(contract, matched, periods_of(matched, contract))

    def places(self, hop_s: float | None = None, stream: bool = False) -> list[Place]:
        """Lay out the windows. With ``stream``, a take model slides its window too."""
        if self.contract.window.kind == "take" and not stream:
            return takes(self.signals, self.contract, self.periods)
        return Grid(self.contract, hop_s).advance(self.signals, self.periods)

    def cut(self, places: Sequence[Place], check: bool = True) -> Cut:
        """Cut these windows. With ``check``, look for faults and measure them too."""
        cut = Cut.of(self.contract, places, lambda spec: self._samples(spec, places), check)
        for spec in self.contract.sensors:
            if spec.room:
                self._undo_slow_changes(cut, spec, spec.room)
        return cut

    def batches(self, places: Sequence[Place], check: bool = True) -> Iterator[Cut]:
        """Cut these windows, a few at a time."""
        for first in range(0, len(places), BATCH):
            yield self.cut(places[first : first + BATCH], check)

    def _undo_slow_changes(self, cut: Cut, spec: SensorSpec, room: Room) -> None:
        signal = self.signals[spec.name]
        for window, place in zip(cut.inputs[spec.name], cut.places, strict=True):
            picture = signal.room
            if self.followers is not None:
                picture = self.followers[spec.name].follow(signal, spec, room, place.start)
            if picture is not None:
                window -= room_change(picture, signal.layout, spec, room)

    def _samples(
        self, spec: SensorSpec, places: Sequence[Place]
    ) -> Iterator[tuple[Conformed, slice, slice]]:
        if not places:
            return
        rows = [self._rows(spec, place) for place in places]
        look_back = FROZEN_FRAMES if self.contract.window.kind == "still" else 0
        base = max(0, min(start for start, _ in rows) - look_back)
        signal = conform(self.signals[spec.name].rows(base, max(stop for _, stop in rows)), spec)
        for start, stop in ((start - base, stop - base) for start, stop in rows):
            early = start if signal.spoilt[start] else max(0, start - look_back)
            yield signal, slice(start, stop), slice(early, stop)

    def _rows(self, spec: SensorSpec, place: Place) -> tuple[int, int]:
        times, early = self.signals[spec.name].times, EDGE * self.periods[spec.name]
        if self.contract.window.kind == "still":
            stop = max(1, int(times.searchsorted(place.end, side="right")))
            return stop - 1, stop
        start = int(times.searchsorted(place.start - early))
        stop = max(1, int(times.searchsorted(place.end - early)))
        return min(start, stop - 1), stop  # a slow sensor holds its last value


def cut(
    signals: Signals,
    contract: Contract,
    hop_s: float | None = None,
    stream: bool = False,
    check: bool = True,
) -> Cut:
    """Every window of a recording. With ``stream``, a take model slides its window too."""
    cutter = Cutter.of(signals, contract)
    return cutter.cut(cutter.places(hop_s, stream), check)


def faults_in(name: str, signal: Signal, spec: SensorSpec | None = None) -> list[Fault]:
    """One fault of each kind that some samples show, held against a model's input if given."""
    if spec:
        return find_faults(conform(signal, spec), slice(None), spec)
    layout, rate_hz = signal.layout, signal.rate_hz or 1.0
    samples = max(8, round(STRETCH_S * rate_hz))
    spec = SensorSpec(
        name=name, recorded_channels=(), rate_hz=rate_hz, samples=samples, **asdict(layout)
    )
    conformed = conform(signal, spec)
    stretches = (slice(row, row + samples) for row in range(0, len(signal), samples))
    found = {x.kind: x for rows in stretches for x in find_faults(conformed, rows, spec)}
    if gaps := np.count_nonzero(np.diff(signal.times) > gap_at(rate_hz)):
        found["gaps"] = Fault(name, "gaps", f"The stream has gaps ({gaps}). Check the cable.")
    return list(found.values())


def graph_input(windows: Floats32, spec: SensorSpec) -> Floats32:
    """Raw windows as the graph takes them: only the flame outline runs before it."""
    if spec.flame_contrast is None:
        return windows
    from edge.signals.flame import flame_features

    return np.asarray(flame_features(windows, spec.flame_contrast), dtype=np.float32)


def _window(signal: Conformed, rows: slice, spec: SensorSpec) -> Floats:
    return resample(*signal.sound_rows(rows), spec.samples, spec.is_retimed).reshape(
        spec.window_shape
    )
