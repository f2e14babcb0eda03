"""Which clips a device keeps, in what order it asks about them, and what comes of the answers.

A clip stands for its near copies, so that a night of one fault is one question. A lesson's id
starts with the id of the clip that it was taught from. So the lessons alone say which clips have
their answer, through any undo or power cut.
"""

import math
import secrets
import time
import uuid
from collections import Counter, deque
from collections.abc import Collection
from contextlib import suppress

from msgspec.structs import asdict, replace

from edge.device.device import Device
from edge.device.view import View
from edge.history.appraisal import Appraisal, ClipWindows, appraise, features_of
from edge.history.clips import Clip, ClipStore
from edge.history.database import HistoryError
from edge.history.entries import date_of
from edge.history.listing import part_of
from edge.history.log import Log, ServiceRun
from edge.model.learner import Snapshot
from edge.model.lesson import Lesson, pack_signals, unpack_signals
from edge.protocol.history import (
    ClipFacts,
    ClipSamples,
    Dismiss,
    Dismissed,
    GetClip,
    KeepClips,
    Keeping,
    OpenQuestions,
    Question,
    Review,
)
from edge.protocol.lessons import FromClip, Taught, Teach
from edge.signals.signal import Signals
from firmware_bridge.errors import FieldelmError

CLIPS_FACT = "clips"  # kept with the lessons, so that losing the history never turns clips on
MAX_CLIPS, ID_BYTES = 60, 8
CONTENT_SHARE = 0.9  # of the file; the rest is SQLite's own
DISMISSED_S = 86_400.0  # for so long, near copies of a dismissed clip are not kept either
# The likeness from which two clips are one question. Faults vary more than known classes do, and
# one unbroken stretch is one thing unless it changes outright.
ALIKE, ALIKE_STRANGE, ALIKE_IN_A_STRETCH = 0.92, 0.85, 0.7
BETTER = 0.1  # a clip must be this much more useful than one whose place it takes
UNDOABLE, UNDO_S = 3, 300.0  # so many dismissals can be taken back, for at least so long
COUNT_WEIGHT = 0.03  # in a clip's rank, of the logarithm of its count


class Questions:
    """The clips that a device has, as questions for its owner. Safe from any thread."""

    def __init__(self, device: Device, store: ClipStore, log: Log) -> None:
        self._device, self._store, self._log = device, store, log
        self._dismissed: deque[tuple[Clip, bytes]] = deque(maxlen=UNDOABLE)  # only in memory
        self._recounted: set[str] = set()
        self._view: View | None = None
        self._model: Snapshot | None = None
        self._appraisals: dict[str, Appraisal | None] = {}  # by the model of that view
        self._answers: dict[str, str] = {}  # the lessons of that view, by their clips' ids

    @property
    def is_keeping(self) -> bool:
        """Whether new clips are kept."""
        return self._device.fact(CLIPS_FACT) != "off"

    def keep(self, request: KeepClips) -> Keeping:
        """Start or stop keeping clips."""
        with self._store.turn:
            self._device.set_fact(CLIPS_FACT, "on" if request.on else "off")
        return Keeping(request.on)

    def review(self, request: Review) -> OpenQuestions:
        """List the open questions, most useful first. One that the model cannot read comes last."""

        def ranked() -> list[tuple[Clip, Appraisal | None]]:
            self._catch_up()
            clips = [clip for clip in self._store.clips.values() if not self._is_spent(clip)]
            return [(x, self._appraisal(x)) for x in sorted(clips, key=self._rank, reverse=True)]

        found, runs, questions = self._store.mending(ranked), self._runs(), []
        for clip, appraisal in found[: request.limit]:
            label = clip.label or (appraisal.label if appraisal else None)
            reads = appraisal.label if appraisal and not appraisal.is_unknown else None
            facts = asdict(_facts(clip, runs))
            questions.append(Question(**facts, label=label, reads=reads, usable=bool(appraisal)))
        return OpenQuestions(questions, len(found), self.is_keeping)

    def clip(self, request: GetClip) -> ClipSamples:
        """Fetch a clip."""
        clip, samples = self._find(request.id)
        return ClipSamples(_facts(clip, self._runs()), samples)

    def teach(self, request: Teach) -> Taught:
        """Make a lesson of a clip. A clip has one answer, so a second replaces the first."""
        source = request.source
        assert isinstance(source, FromClip)
        with self._store.turn:
            self._catch_up()
            clip, samples = self._find(source.id)
            signals = unpack_signals(samples)
            if source.part:
                signals = part_of(signals, *source.part)
            lesson = Lesson.of(request.label, signals, str(uuid.UUID(clip.id + new_clip_id())))
            taught = self._device.teach(lesson, request.new, self._answers.get(clip.id))
        return replace(taught, clip=clip.id)

    def dismiss(self, request: Dismiss) -> Dismissed:
        """Delete a clip's samples from the card and skip its like for a while, or undo that."""
        with self._store.turn:
            if not request.undo:
                clip, samples = self._find(request.id)
                self._store.save(clip := replace(clip, dismissed=time.time()))
                self._dismissed.append((clip, samples))
                return Dismissed(clip.id)
            for clip, samples in self._dismissed:
                if clip.id == request.id and clip.id in self._store.clips:
                    self._store.save(replace(clip, dismissed=None), samples)
                    return Dismissed(clip.id)
        raise FieldelmError("That clip was dismissed too long ago, and is gone.", "no_clip")

    def erase(self) -> None:
        """Delete every clip."""
        with self._store.turn:
            self._dismissed.clear()
            self._store.erase()

    def offer(self, clip: Clip, signals: Signals, limit_bytes: int, may_write: bool) -> int:
        """Keep a clip, or count it with its near copy, or let it go. Gives the bytes stored."""

        def consider() -> int:
            if not (model := self._catch_up()) or not (features := features_of(signals, model)):
                return 0
            self._appraisals[clip.id] = appraisal = self._appraise(clip, features, model)
            rival = self._rival(clip, appraisal)
            if not (may_write and self._is_better(clip, rival)):
                return 0
            samples = pack_signals(signals)
            clip.size = len(samples) + sum(array.nbytes for array in features)
            with self._store.transaction():
                if not self._make_room(clip.size, rival, limit_bytes):
                    return 0
                self._store.save(clip, samples)
                self._store.save_features(clip, features, model.manifest.id)
            self._store.shrink_to(limit_bytes)
            return clip.size

        with self._store.turn:
            size = self._store.mending(consider)
            self._appraisals = {k: x for k, x in self._appraisals.items() if k in self._store.clips}
        return size

    def tidy(self) -> None:
        """Store the counts, which change too often for each to be, and forget old dismissals."""
        with self._store.turn:
            now = time.time()
            while self._dismissed and abs(now - (self._dismissed[0][0].dismissed or 0)) > UNDO_S:
                self._dismissed.popleft()
            if self._recounted:
                with self._store.transaction():
                    for key in self._recounted & self._store.clips.keys():
                        self._store.save(self._store.clips[key])
            self._recounted.clear()

    def _catch_up(self) -> Snapshot | None:
        """Go by the device's latest model and lessons, and give that model."""
        if (view := self._device.view) is not self._view:
            self._view, self._model, self._appraisals = view, view.model, {}
            self._answers = {x.id.replace("-", "")[: 2 * ID_BYTES]: x.id for x in view.lessons}
        return self._model

    def _find(self, prefix: str) -> tuple[Clip, bytes]:
        with self._store.turn:
            wanted = prefix.strip().lower()
            clips = [x for x in self._store.clips.values() if wanted and x.id.startswith(wanted)]
            if len(clips) > 1:
                raise FieldelmError(f"{len(clips)} clips' ids start with {prefix!r}. Type more.")
            if not clips or (samples := self._store.samples(clips[0])) is None:
                raise FieldelmError(
                    f"No clip's id starts with {prefix!r}. See 'fieldelm review'.", kind="no_clip"
                )
            return clips[0], samples

    def _runs(self) -> dict[str, ServiceRun]:
        with suppress(HistoryError):  # without the log, a clip lacks only its date
            return {run.key: run for run in self._log.runs()}
        return {}

    def _appraise(self, clip: Clip, features: ClipWindows, model: Snapshot) -> Appraisal:
        return appraise(features, clip.reason, clip.seconds, model, self._device.alarm_sensitivity)

    def _appraisal(self, clip: Clip) -> Appraisal | None:
        if clip.id not in self._appraisals and (model := self._model):
            features = self._store.features(clip, model.manifest.id) or self._remake(clip, model)
            self._appraisals[clip.id] = features and self._appraise(clip, features, model)
        return self._appraisals.get(clip.id)

    def _remake(self, clip: Clip, model: Snapshot) -> ClipWindows | None:
        """The features of a clip that was cut under another model."""
        samples, features = self._store.samples(clip), None
        with suppress(FieldelmError):  # storing them may fail too, as it is only a cache
            if samples and (features := features_of(unpack_signals(samples), model)):
                self._store.save_features(clip, features, model.manifest.id)
        return features

    def _rank(self, clip: Clip) -> float:
        known = self._appraisal(clip)
        return known.usefulness + COUNT_WEIGHT * math.log(clip.count) if known else -math.inf

    def _is_spent(self, clip: Clip) -> bool:
        return clip.dismissed is not None or clip.id in self._answers

    def _rival(self, clip: Clip, appraisal: Appraisal) -> Clip | None:
        """The clip whose place a new one would take. If that is its near copy, both count it."""
        clips = self._store.clips.values()
        if copy := self._near_copy(clip, appraisal):
            copy.stretch = clip.stretch
            copy.count = clip.count = copy.count + 1
            self._recounted.add(copy.id)
        return copy or (self._least_wanted(clips) if len(clips) >= MAX_CLIPS else None)

    def _is_better(self, clip: Clip, rival: Clip | None) -> bool:
        if rival is None or rival.family != clip.family:
            return True
        if self._is_spent(rival):
            return clip.count == 1  # or else it is the like of one that was dismissed
        return self._rank(clip) >= self._rank(rival) + BETTER

    def _near_copy(self, clip: Clip, appraisal: Appraisal) -> Clip | None:
        best, best_lead, now = None, 0.0, time.time()
        for other in list(self._store.clips.values()):
            has_lapsed = other.dismissed and not 0 <= now - other.dismissed < DISMISSED_S
            if other.family != clip.family or other.id in self._answers or has_lapsed:
                continue
            least = ALIKE
            if clip.stretch:
                least = ALIKE_IN_A_STRETCH if clip.stretch == other.stretch else ALIKE_STRANGE
            known = self._appraisal(other)
            if known and (lead := known.likeness(appraisal) - least) >= best_lead:
                best, best_lead = other, lead
        return best

    def _least_wanted(self, clips: Collection[Clip]) -> Clip:
        """The oldest that has had its answer, or else the least useful of the largest family."""
        if spent := next(filter(self._is_spent, clips), None):
            return spent
        [(family, _)] = Counter(clip.family for clip in clips).most_common(1)
        return min([clip for clip in clips if clip.family == family], key=self._rank)

    def _make_room(self, size: int, rival: Clip | None, limit_bytes: int) -> bool:
        store = self._store
        if size > (room := CONTENT_SHARE * store.room_bytes(limit_bytes)):
            return False
        if rival:
            store.remove(rival)
        while sum(clip.size for clip in store.clips.values()) + size > room:
            store.remove(self._least_wanted(store.clips.values()))
        return True


def _facts(clip: Clip, runs: dict[str, ServiceRun]) -> ClipFacts:
    start = date_of(runs.get(clip.run), clip.start)
    return ClipFacts(clip.id, clip.reason, clip.seconds, start, clip.count, clip.change)


def new_clip_id() -> str:
    """Make an id for a clip, with which the id of its lesson will start."""
    return secrets.token_hex(ID_BYTES)
