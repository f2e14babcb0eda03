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
PROFILED_PER_CLASS = 100
USUAL_SHARE = 0.1  # a fault in so many of some class's windows is usual


class WindowRef(NamedTuple):
    """One window of one recording."""

    recording: int
    place: Place


@dataclass(frozen=True, eq=False)
class Corpus:
    """Recordings that are known to fit a contract, and to hold a window."""

    contract: Contract
    classes: tuple[str, ...]
    recordings: Sequence[Recording]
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
        """Some of the recordings."""
        recordings = [self.recordings[index] for index in chosen]
        return Corpus(self.contract, self.classes, recordings, [self.cutters[i] for i in chosen])

    def with_sensors(self, sensors: Iterable[SensorSpec]) -> "Corpus":
        """The same recordings, cut for these sensors."""
        contract = structs.replace(self.contract, sensors=tuple(sensors))
        cutters = [replace(cutter, contract=contract) for cutter in self.cutters]
        return replace(self, contract=contract, cutters=cutters)

    def raw(self) -> "Corpus":
        """The same recordings, cut into samples even if the graph takes features."""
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

    def windows(self, hop_s: float | None = None) -> list[WindowRef]:
        """The windows, in order. Without ``hop_s`` they do not overlap."""
        hop_s = hop_s or self.contract.window.seconds
        cutters = enumerate(self.cutters)
        return [
            WindowRef(index, place) for index, cutter in cutters for place in cutter.places(hop_s)
        ]

    def training_hop_s(self) -> float:
        """A whole fraction of the window, so that the windows of ``windows()`` are among them."""
        window, count = self.contract.window, len(self.windows())
        wanted = max(2, ENOUGH_WINDOWS // count) if 2 * count <= PLENTY_OF_WINDOWS else 1
        return window.seconds / max(1, min(wanted, int(window.seconds / window.hop_s)))

    def sample(self, per_class: int) -> list[WindowRef]:
        """Windows spread evenly over each class, in order."""
        refs = self.windows(self.training_hop_s())
        return [refs[row] for row in spread(self.labels[owners(refs)], per_class)]

    def cuts(self, refs: Sequence[WindowRef], check: bool = False) -> Iterator[Cut]:
        """Cut these windows, a few at a time. With ``check``, look for faults in them."""
        for recording, own in groupby(refs, key=lambda ref: ref.recording):
            yield from self.cutters[recording].batches([ref.place for ref in own], check)

    def examples(self, refs: Sequence[WindowRef], progress: Progress = silent) -> Examples:
        """Cut these windows into one array for each sensor."""
        sensors, done = self.contract.sensors, 0
        inputs = {s.name: np.empty((len(refs), *s.input_shape), np.float32) for s in sensors}
        for cut in self.cuts(refs):
            progress("Cutting windows", done, len(refs))
            for name, windows in inputs.items():
                windows[done : done + len(cut)] = cut.inputs[name]
            done += len(cut)
        owner = owners(refs)
        return Examples(self.contract, inputs, self.labels[owner], self.groups[owner], self.classes)


def owners(refs: Sequence[WindowRef]) -> Ints:
    """For each window, its recording."""
    return np.array([ref.recording for ref in refs], dtype=np.intp)


def spread(labels: Ints, per_class: int) -> Ints:
    """Up to ``per_class`` rows of each class, evenly spaced, in order."""
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.sort(np.concatenate([evenly(rows, per_class) for rows in members]))


def evenly(rows: Ints, most: int) -> Ints:
    """Up to ``most`` of the rows, evenly spaced."""
    count = min(most, len(rows))
    return np.asarray(rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)])


def skipped_note(short: Sequence[Recording], contract: Contract) -> Iterator[str]:
    """Tell of the recordings that hold no window, if there are any."""
    if short:
        yield (
            f"Recordings shorter than the window ({contract.window.seconds:g} s) were "
            f"skipped: {len(short):,}, such as {short[0].name}."
        )


def none_long_enough(which: str, short: Sequence[Recording], contract: Contract) -> str:
    """The message for when none of these recordings holds a window."""
    longest = max((min(x.seconds for x in one.signals.values()) for one in short), default=0.0)
    gaps = ", with gaps" if longest >= contract.window.seconds else ""
    return (
        f"No recording{which} is as long as the window ({contract.window.seconds:g} s); the "
        f"longest lasts {longest:.3g} s{gaps}. Record for longer, or train with a shorter "
        "--window or with --window take."
    )


def some_of(names: Sequence[str], shown: int = 3) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def _cutter(recording: Recording, contract: Contract) -> Cutter:
    try:
        require_numbers(recording.signals, contract, recording.name)
        return Cutter.of(recording.signals, contract)
    except ContractError as error:
        raise ContractError(f"{recording.name}: {error}") from error


def with_profiles(corpus: Corpus) -> Corpus:
    """Measure what each sensor's samples are usually like, and which faults are usual."""
    refs = corpus.sample(PROFILED_PER_CLASS)
    raw = corpus.raw()
    measured = raw.with_sensors(_measured(raw, spec, refs) for spec in raw.contract.sensors)
    usual = _usual_faults(measured, refs)
    sensors = []
    for spec, found in zip(corpus.contract.sensors, measured.contract.sensors, strict=True):
        kinds = tuple(sorted(kind for sensor, kind in usual if sensor == spec.name))
        profile = structs.replace(found.profile, usual_faults=kinds)
        sensors.append(structs.replace(spec, profile=profile))
    return corpus.with_sensors(sensors)


def _measured(corpus: Corpus, spec: SensorSpec, refs: Sequence[WindowRef]) -> SensorSpec:
    cuts = corpus.with_sensors([spec]).cuts(refs)
    windows = (window.astype(np.float64) for cut in cuts for window in cut.inputs[spec.name])
    return structs.replace(spec, profile=profile_of(windows, spec))


def _usual_faults(corpus: Corpus, refs: Sequence[WindowRef]) -> set[tuple[str, str]]:
    """Pairs of a sensor and a kind of fault."""
    labels = corpus.labels[owners(refs)]
    faults = (window for cut in corpus.cuts(refs, check=True) for window in cut.faults)
    found = Counter(
        (label, fault.sensor, fault.kind)
        for label, window in zip(labels, faults, strict=True)
        for fault in window
    )
    sizes = np.bincount(labels)
    return {key[1:] for key, count in found.items() if count >= USUAL_SHARE * sizes[key[0]]}
