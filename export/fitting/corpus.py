"""Labelled recordings under one contract, and the windows that are cut from them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from msgspec import structs

from edge.arrays import Ints
from edge.contract import Contract, ContractError, SensorSpec
from edge.progress import Progress, silent
from edge.recordings import Recording
from edge.signals.conform import require_numbers
from edge.signals.faults import profile_of
from edge.signals.grid import Place
from edge.signals.windows import Cut, Cutter
from export.methods.base import Examples

# Training windows overlap by half. They overlap more to reach the first count, and less past the
# second.
ENOUGH_WINDOWS, PLENTY_OF_WINDOWS = 1000, 20_000


class WindowRef(NamedTuple):
    """One window of one recording."""

    recording: int
    place: Place


@dataclass(frozen=True, eq=False)
class Corpus:
    contract: Contract
    classes: tuple[str, ...]
    recordings: Sequence[Recording]  # each holds at least one window
    cutters: Sequence[Cutter]
    too_short: Sequence[Recording] = ()

    @classmethod
    def of(
        cls, recordings: Sequence[Recording], contract: Contract, classes: Sequence[str]
    ) -> "Corpus":
        """Refuses a recording that does not fit the contract, and sets short ones aside."""
        kept, cutters, too_short = [], [], []
        for recording in recordings:
            cutter = _cutter(recording, contract)
            if cutter.places(contract.window.seconds):
                kept.append(recording)
                cutters.append(cutter)
            else:
                too_short.append(recording)
        return cls(contract, tuple(classes), kept, cutters, too_short)

    def subset(self, chosen: Sequence[int] | Ints) -> "Corpus":
        recordings = [self.recordings[index] for index in chosen]
        return Corpus(self.contract, self.classes, recordings, [self.cutters[i] for i in chosen])

    def with_sensors(self, sensors: Iterable[SensorSpec]) -> "Corpus":
        contract = structs.replace(self.contract, sensors=tuple(sensors))
        cutters = [replace(cutter, contract=contract) for cutter in self.cutters]
        return replace(self, contract=contract, cutters=cutters)

    def raw(self) -> "Corpus":
        """Gives samples, even if the graph takes features."""
        sensors = self.contract.sensors
        return self.with_sensors(structs.replace(spec, flame_contrast=None) for spec in sensors)

    @property
    def labels(self) -> Ints:
        """For each recording, its class."""
        return np.array([self.classes.index(str(one.label)) for one in self.recordings], np.intp)

    @property
    def groups(self) -> Ints:
        """For each recording, its group's place in the order of their names."""
        return np.unique([str(one.group) for one in self.recordings], return_inverse=True)[1]

    @property
    def groups_per_class(self) -> Ints:
        pairs = np.unique(np.c_[self.labels, self.groups], axis=0)
        return np.bincount(pairs[:, 0], minlength=len(self.classes))

    def spots(self, hop_s: float | None = None) -> list[WindowRef]:
        """The windows, in order. Without ``hop_s`` they do not overlap."""
        hop_s = hop_s or self.contract.window.seconds
        cutters = enumerate(self.cutters)
        return [
            WindowRef(index, place) for index, cutter in cutters for place in cutter.places(hop_s)
        ]

    def training_hop_s(self) -> float:
        """A whole fraction of the window, so that the windows of ``spots()`` are among them."""
        window, count = self.contract.window, len(self.spots())
        wanted = max(2, ENOUGH_WINDOWS // count) if 2 * count <= PLENTY_OF_WINDOWS else 1
        return window.seconds / max(1, min(wanted, int(window.seconds / window.hop_s)))

    def sample(self, per_class: int) -> list[WindowRef]:
        """Windows spread evenly over each class, in order."""
        spots = self.spots(self.training_hop_s())
        return [spots[row] for row in spread(self.labels[owners(spots)], per_class)]

    def cuts(self, spots: Sequence[WindowRef], check: bool = False) -> Iterator[Cut]:
        for recording, own in groupby(spots, key=lambda spot: spot.recording):
            yield from self.cutters[recording].batches([spot.place for spot in own], check)

    def examples(self, spots: Sequence[WindowRef], progress: Progress = silent) -> Examples:
        sensors, done = self.contract.sensors, 0
        inputs = {s.name: np.empty((len(spots), *s.input_shape), np.float32) for s in sensors}
        for cut in self.cuts(spots):
            progress("Cutting windows", done, len(spots))
            for name, windows in inputs.items():
                windows[done : done + len(cut)] = cut.inputs[name]
            done += len(cut)
        owner = owners(spots)
        return Examples(self.contract, inputs, self.labels[owner], self.groups[owner], self.classes)


def owners(spots: Sequence[WindowRef]) -> Ints:
    """For each window, its recording."""
    return np.array([spot.recording for spot in spots], dtype=np.intp)


def spread(labels: Ints, per_class: int) -> Ints:
    """Up to ``per_class`` rows of each class, evenly spaced, in order."""
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.sort(np.concatenate([evenly(rows, per_class) for rows in members]))


def evenly(rows: Ints, most: int) -> Ints:
    count = min(most, len(rows))
    return np.asarray(rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)])


def _cutter(recording: Recording, contract: Contract) -> Cutter:
    try:
        require_numbers(recording.signals, contract, recording.name)
        return Cutter.of(recording.signals, contract)
    except ContractError as error:
        raise ContractError(f"{recording.name}: {error}") from error


WINDOWS_PER_CLASS = 100
USUAL_SHARE = 0.1  # of some class's windows


def with_profiles(corpus: Corpus) -> Corpus:
    spots = corpus.sample(WINDOWS_PER_CLASS)
    raw = corpus.raw()
    measured = raw.with_sensors(_measured(raw, spec, spots) for spec in raw.contract.sensors)
    usual = _usual_faults(measured, spots)
    sensors = []
    for spec, found in zip(corpus.contract.sensors, measured.contract.sensors, strict=True):
        kinds = tuple(sorted(kind for sensor, kind in usual if sensor == spec.name))
        profile = structs.replace(found.profile, usual_faults=kinds)
        sensors.append(structs.replace(spec, profile=profile))
    return corpus.with_sensors(sensors)


def _measured(corpus: Corpus, spec: SensorSpec, spots: Sequence[WindowRef]) -> SensorSpec:
    cuts = corpus.with_sensors([spec]).cuts(spots)
    windows = (window.astype(np.float64) for cut in cuts for window in cut.inputs[spec.name])
    return structs.replace(spec, profile=profile_of(windows, spec))


def _usual_faults(corpus: Corpus, spots: Sequence[WindowRef]) -> set[tuple[str, str]]:
    """Pairs of a sensor and a kind of fault."""
    labels = corpus.labels[owners(spots)]
    faults = (window for cut in corpus.cuts(spots, check=True) for window in cut.faults)
    found = Counter(
        (label, fault.sensor, fault.kind)
        for label, window in zip(labels, faults, strict=True)
        for fault in window
    )
    sizes = np.bincount(labels)
    return {key[1:] for key, count in found.items() if count >= USUAL_SHARE * sizes[key[0]]}
