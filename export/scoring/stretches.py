"""Labelled recordings as a stream would bring them: unbroken, with their changes of label."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise, zip_longest
from typing import NamedTuple

import numpy as np

from edge.contract import Contract
from edge.recordings import Recording
from edge.signals.grid import segments
from edge.signals.signal import Signals, concatenated, gap_at, joined
from edge.signals.windows import Cutter
from firmware_bridge.layout import Layout

SHORT_WINDOWS = 2  # a recording shorter than this many windows is over before its event starts
REST_WINDOWS = 3  # of background between two takes
MOST_JOINED = 50
BRIEF_S = 8.0  # a class whose events last no longer is a gesture, which may be repeated at once
REPEATS, REPEAT_PAUSE_S = 5, 1.0
SNAPSHOT_WINDOWS = 10  # a shorter recording of a fault is a glimpse of it
ROUNDING_S = 1e-6
MARGIN_S = 1e-4  # so that rounding costs no window


class Scene(NamedTuple):
    """A span with one label. Unless that is background, it should give one event."""

    label: str
    start: float
    end: float
    source: Recording

    @property
    def seconds(self) -> float:
        """Its length."""
        return self.end - self.start


@dataclass(frozen=True, eq=False)
class Stretch:
    """Signals on one clock, and the scenes that cover them, in order."""

    signals: Signals
    scenes: Sequence[Scene]
    is_joined: bool = False  # made of recordings that did not follow each other

    @property
    def name(self) -> str:
        """How messages refer to it."""
        source = self.scenes[0].source
        return source.cut_from or source.name

    @property
    def group(self) -> str:
        """The person, day or run."""
        return str(self.scenes[0].source.group)

    @property
    def start(self) -> float:
        """When its first scene starts."""
        return self.scenes[0].start

    @property
    def end(self) -> float:
        """When its last scene ends."""
        return self.scenes[-1].end

    @property
    def seconds(self) -> float:
        """Its length."""
        return self.end - self.start

    @property
    def has_samples(self) -> bool:
        """Whether every sensor has a sample in it."""
        return bool(self.scenes) and all(map(len, self.signals.values()))

    def scene_at(self, time_s: float) -> Scene:
        """The scene that is under way."""
        return self.scenes[max(0, bisect_right(self.scenes, time_s, key=lambda x: x.start) - 1)]

    def between(self, start_s: float, end_s: float) -> "Stretch":
        """The part in a span of time."""
        if start_s <= self.start and end_s >= self.end:
            return self
        scenes = [
            scene._replace(start=max(scene.start, start_s), end=min(scene.end, end_s))
            for scene in self.scenes
            if scene.start < end_s - ROUNDING_S and scene.end > start_s + ROUNDING_S
        ]
        return replace(self, signals=_between(self.signals, start_s, end_s), scenes=scenes)

    def around(self, scene: Scene, margin_s: float) -> Recording:
        """A scene as a recording, with so much of what lies on either side."""
        signals = _between(self.signals, scene.start - margin_s, scene.end + margin_s)
        cut_from = self.name if len(self.scenes) > 1 else None
        return replace(scene.source, signals=signals, cut_from=cut_from)

    def recordings(self, least_s: float = 0.0) -> list[Recording]:
        """Each scene by itself. One that is shorter than ``least_s`` gets what lies around it."""
        if self.signals is self.scenes[0].source.signals:
            return [self.scenes[0].source]
        margins_s = (max(0.0, (least_s - x.seconds) / 2 + MARGIN_S) for x in self.scenes)
        parts = map(self.around, self.scenes, margins_s)
        return [part for part in parts if all(map(len, part.signals.values()))]


def stretches_of(recordings: Sequence[Recording]) -> list[Stretch]:
    """Put the labelled parts of each long recording together again."""
    families: dict[object, list[Recording]] = defaultdict(list)
    for recording in recordings:
        families[recording.cut_from or recording].append(recording)
    return [stretch for parts in families.values() for stretch in _unbroken(parts)]


def as_streams(
    stretches: Sequence[Stretch],
    contract: Contract,
    background: Collection[str],
    spare: Sequence[Stretch] = (),
) -> list[Stretch]:
    """The stretches, with lone takes laid end to end, and background between them if there is any.

    That background is copied from the ``stretches`` or, if they have none, from the ``spare`` ones.
    """
    rests = _scenes_of(stretches, background) or _scenes_of(spare, background)
    only_short = is_continuous(stretches) or not rests
    streams: list[Stretch] = []
    takes: list[Stretch] = []
    for one in stretches:
        is_take = is_short(one, contract) if only_short else len(one.scenes) == 1
        (takes if is_take and one.scenes[0].label not in background else streams).append(one)
    streams += _with_rests(
        _taking_turns(takes), rests, REST_WINDOWS * contract.window.seconds, contract
    )
    return [one for one in streams if one.has_samples]


def as_repeats(
    stretches: Sequence[Stretch],
    contract: Contract,
    background: Collection[str],
    spare: Sequence[Stretch] = (),
) -> list[Stretch]:
    """Streams in which each gesture is made a few times running, with short pauses."""
    rests = _scenes_of(stretches, background) or _scenes_of(spare, background)
    labels = {scene.label for one in stretches for scene in one.scenes} - set(background)
    takes = []
    for label in sorted(labels) if rests else ():
        takes += [one for one in _scenes_of(stretches, [label]) if one.seconds <= BRIEF_S][:REPEATS]
    return _with_rests(takes, rests, REPEAT_PAUSE_S, contract)


def as_snapshots(
    stretches: Sequence[Stretch], contract: Contract, normal: Collection[str]
) -> list[Stretch]:
    """The stretches, with a group's takes of one label as one stream that has gaps between them.

    Alarms gather evidence across gaps. Long recordings of a fault stay apart, as faults to find.
    """
    alike: dict[object, list[Stretch]] = defaultdict(list)
    for one in stretches:
        label = one.scenes[0].label
        is_glimpse = one.seconds < SNAPSHOT_WINDOWS * contract.window.seconds
        joins = len(one.scenes) == 1 and (label in normal or is_glimpse)
        alike[(one.group, label, _layouts(one)) if joins else one].append(one)
    gap_s = 2 * max(spec.gap_s for spec in contract.sensors)
    streams = [
        own[0] if len(own) == 1 else _end_to_end(own, contract, gap_s) for own in alike.values()
    ]
    return [one for one in streams if one.has_samples]


def is_continuous(stretches: Sequence[Stretch]) -> bool:
    """Whether a label changes anywhere while the sensors run on."""
    return any(len(one.scenes) > 1 for one in stretches)


def is_short(stretch: Stretch, contract: Contract) -> bool:
    """Whether it is a lone take that is over before its event could start."""
    limit_s = SHORT_WINDOWS * contract.window.seconds - ROUNDING_S
    return len(stretch.scenes) == 1 and stretch.seconds < limit_s


def covered_s(stretch: Stretch, contract: Contract) -> float:
    """The time for which all of a model's sensors ran."""
    cutter = Cutter.of(stretch.signals, contract)
    return sum(end - start for start, end in segments(cutter.signals, contract, cutter.periods))


def _unbroken(parts: list[Recording]) -> Iterator[Stretch]:
    """A part that is left out, or a gap at a change of label, ends a stretch."""
    parts = sorted(parts, key=lambda part: _span(part)[0])
    longest = max(parts, key=lambda part: sum(map(len, part.signals.values())))
    rates_hz = [signal.rate_hz or 1.0 for signal in longest.signals.values()]
    period_s, gap_s = 1 / max(rates_hz), gap_at(min(rates_hz))
    runs = [parts[:1]]
    for old, new in pairwise(parts):
        rises = all(x.times[0] > old.signals[name].times[-1] for name, x in new.signals.items())
        if not rises or _span(new)[0] - _span(old)[1] > gap_s:
            runs.append([])
        runs[-1].append(new)
    for own in runs:
        edges = pairwise([*(_span(one)[0] for one in own), _span(own[-1])[1] + period_s])
        scenes = [Scene(str(one.label), *span, one) for one, span in zip(own, edges, strict=True)]
        yield Stretch(_concatenated([one.signals for one in own]), scenes)


def _span(part: Recording) -> tuple[float, float]:
    signals = part.signals.values()
    return float(min(s.times[0] for s in signals)), float(max(s.times[-1] for s in signals))


def _concatenated(parts: Sequence[Signals]) -> Signals:
    if len(parts) == 1:
        return parts[0]
    return {name: concatenated([part[name] for part in parts]) for name in parts[0]}


def _between(signals: Signals, start_s: float, end_s: float) -> Signals:
    return {name: signal.between(start_s, end_s) for name, signal in signals.items()}


def _scenes_of(stretches: Sequence[Stretch], labels: Collection[str]) -> list[Stretch]:
    return [
        Stretch(_between(one.signals, scene.start, scene.end), [scene])
        for one in stretches
        for scene in one.scenes
        if scene.label in labels
    ]


def _taking_turns(takes: Sequence[Stretch]) -> list[Stretch]:
    """The labels take turns, as two takes of one label in a row would be one event."""
    by_label = defaultdict(list)
    for take in takes:
        by_label[take.scenes[0].label].append(take)
    return list(filter(None, chain(*zip_longest(*by_label.values()))))


def _layouts(stretch: Stretch) -> tuple[Layout, ...]:
    return tuple(signal.layout for signal in stretch.signals.values())


def _with_rests(
    takes: Sequence[Stretch], rests: Sequence[Stretch], rest_s: float, contract: Contract
) -> list[Stretch]:
    """The takes end to end, with so much of the rests around each, in streams of a bounded size."""
    streams = []
    for layouts in dict.fromkeys(map(_layouts, takes)):
        own, own_rests = ([x for x in each if _layouts(x) == layouts] for each in (takes, rests))
        firsts = range(0, len(own), MOST_JOINED)
        rest = _slices(_end_to_end(own_rests, contract), len(own) + 2 * len(firsts), rest_s)
        for first in firsts:
            row = [x for take in own[first : first + MOST_JOINED] for x in (take, *islice(rest, 1))]
            streams.append(_end_to_end([*islice(rest, 1), *row, *islice(rest, 1)], contract))
    return streams


def _slices(whole: Stretch, count: int, seconds: float) -> Iterator[Stretch]:
    """So many pieces, spread over a stretch. They overlap if it is too short."""
    if whole.has_samples:
        for start in np.linspace(0, max(0, whole.end - seconds), count).tolist():
            yield whole.between(start, start + seconds)


def _end_to_end(stretches: Sequence[Stretch], contract: Contract, gap_s: float = 0.0) -> Stretch:
    parts, scenes, now = [], [], 0.0
    for stretch in (one for one in stretches if one.has_samples):
        cutter = Cutter.of(stretch.signals, contract)
        if spans := segments(cutter.signals, contract, cutter.periods):
            start, end = spans[0][0], spans[-1][1]
            own, shift = replace(stretch, signals=cutter.signals).between(start, end), now - start
            parts.append({n: replace(s, times=s.times + shift) for n, s in own.signals.items()})
            scenes += [s._replace(start=s.start + shift, end=s.end + shift) for s in own.scenes]
            now = end + shift + gap_s
    if gap_s and scenes:  # glimpses of one state are one scene
        scenes = [scenes[0]._replace(end=scenes[-1].end)]
    return Stretch(joined(parts), scenes, is_joined=True)
