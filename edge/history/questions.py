"""Which clips a device keeps, and in what order it asks about them.

A clip stands for its near copies, so that a night of one fault is one question.
"""

import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from edge.history.appraisal import Appraisal, ClipWindows, appraise, features_of
from edge.history.clips import Clip, ClipStore
from edge.history.database import DamagedHistoryError, HistoryError
from edge.model.learner import Snapshot
from edge.model.lesson import pack_signals, unpack_signals
from edge.signals.signal import Signals
from firmware_bridge.errors import FieldelmError

MAX_CLIPS = 60
CONTENT_SHARE = 0.9  # of the file; the rest is SQLite's own
DISMISSED_S = 86_400.0  # for so long, near copies of a dismissed clip are not kept either
# The likeness from which two clips are one question. Faults vary more than known classes do, and
# one unbroken stretch is one thing unless it changes outright.
ALIKE, ALIKE_STRANGE, ALIKE_IN_A_STRETCH = 0.92, 0.85, 0.7
BETTER = 0.1  # a clip must be this much more useful than one whose place it takes
UNDOABLE, UNDO_S = 3, 300.0  # so many dismissals can be taken back, for at least so long
COUNT_WEIGHT = 0.03  # in a clip's rank, of the logarithm of its count


class Circumstances(NamedTuple):
    """How things stand when a clip is offered."""

    model: Snapshot
    answered: Collection[str]  # the ids of the clips that have become lessons
    now: float  # by the machine's clock
    limit_bytes: int  # for all clips
    allowance_bytes: float  # what may be written now


class Questions:
    """The clips that a device has, as questions for its owner. Safe from any thread."""

    def __init__(
        self, state: Path, alarm_sensitivity: float, tell_loss: Callable[[str], None]
    ) -> None:
        self._store, self._sensitivity, self._tell_loss = (
            ClipStore(state),
            alarm_sensitivity,
            tell_loss,
        )
        self._dismissed: deque[tuple[Clip, bytes]] = deque(maxlen=UNDOABLE)  # only in memory
        self.turn = threading.RLock()
        self._loaded: dict[str, Clip] | None = None
        self._recounted: set[str] = set()
        self._model: Snapshot | None = None
        self._appraisals: dict[str, Appraisal | None] = {}  # by that model

    def close(self) -> None:
        """Close the file."""
        with self.turn:
            self._store.close()

    def erase(self) -> None:
        """Delete every clip."""
        with self.turn:
            self._dismissed.clear()
            self._loaded, self._appraisals = None, {}
            self._store.erase()

    def copy_to(self, path: Path) -> None:
        """Write the clips to another file, if there are any."""
        with self.turn:
            self._store.copy_to(path)

    def merge(self, path: Path) -> None:
        """Take in the clips of a copy that are missing here."""
        with self.turn, self._store.merging(path) as connection:
            self._loaded = None
            for table in ("clips", "features", "samples"):
                connection.execute(f"INSERT OR IGNORE INTO main.{table} SELECT * FROM copy.{table}")

    def ranked(
        self, model: Snapshot | None, answered: Collection[str]
    ) -> list[tuple[Clip, Appraisal | None]]:
        """The open questions, most useful first. One that the model cannot read comes last."""
        with self.turn:
            clips = [x for x in self._clips.values() if not (x.dismissed or x.id in answered)]
            found = [(clip, self._appraisal(clip, model) if model else None) for clip in clips]
            return sorted(found, key=lambda pair: _rank(*pair), reverse=True)

    def find(self, prefix: str) -> tuple[Clip, bytes]:
        """The clip whose id starts so, and its packed samples."""
        with self.turn:
            wanted = prefix.strip().lower()
            clips = [x for x in self._clips.values() if wanted and x.id.startswith(wanted)]
            if len(clips) > 1:
                raise FieldelmError(f"{len(clips)} clips' ids start with {prefix!r}. Type more.")
            if not clips or (samples := self._store.samples(clips[0])) is None:
                raise FieldelmError(
                    f"No clip's id starts with {prefix!r}. See 'fieldelm review'.", kind="no_clip"
                )
            return clips[0], samples

    def dismiss(self, clip: Clip, now: float) -> None:
        """Delete a clip's samples from the card, and skip its like for a while."""
        with self.turn:
            dismissed = msgspec.structs.replace(clip, dismissed=now)
            self._dismissed.append((dismissed, self.find(clip.id)[1]))
            self._store.dismiss(dismissed)
            self._clips[clip.id] = dismissed

    def restore(self, clip_id: str) -> Clip:
        """Take back one of the latest dismissals."""
        with self.turn:
            for clip, samples in self._dismissed:
                if clip.id == clip_id and clip.id in self._clips:
                    self._clips[clip.id] = msgspec.structs.replace(clip, dismissed=None)
                    self._store.restore(self._clips[clip.id], samples)
                    return clip
            raise FieldelmError("That clip was dismissed too long ago, and is gone.", "no_clip")

    def offer(self, clip: Clip, signals: Signals, given: Circumstances) -> int:
        """Keep a clip, or count it with its near copy, or let it go. Gives the bytes stored."""
        if (features := features_of(signals, given.model)) is None:
            return 0
        with self.turn:
            try:
                return self._consider(clip, signals, features, given)
            except DamagedHistoryError:
                self._loaded, self._appraisals = None, {}
                self._store.set_aside()
                self._tell_loss(
                    "The file of clips was damaged, and they are lost. The card may be failing."
                )
                return 0

    def tidy(self, now: float) -> None:
        """Store the counts, which change too often for each to be, and forget old dismissals."""
        with self.turn:
            while self._dismissed and abs(now - (self._dismissed[0][0].dismissed or 0)) > UNDO_S:
                self._dismissed.popleft()
            if changed := [x for x in (self._loaded or {}).values() if x.id in self._recounted]:
                self._store.update(changed)
            self._recounted.clear()

    @property
    def _clips(self) -> dict[str, Clip]:
        if self._loaded is None:
            self._loaded = {clip.id: clip for clip in self._store.clips()}
            if self._loaded:  # version 1 left evicted clips in its unused pages
                with suppress(HistoryError):
                    self._store.shrink_to(0)
        return self._loaded

    def _appraisal(self, clip: Clip, model: Snapshot) -> Appraisal | None:
        if model is not self._model:
            self._model, self._appraisals = model, {}
        if clip.id not in self._appraisals:
            features = self._store.features(clip, model.manifest.id) or self._remake(clip, model)
            self._appraisals[clip.id] = features and appraise(
                features, clip.reason, clip.seconds, model, self._sensitivity
            )
        return self._appraisals[clip.id]

    def _remake(self, clip: Clip, model: Snapshot) -> ClipWindows | None:
        """The features of a clip that was cut under another model."""
        samples, features = self._store.samples(clip), None
        with suppress(FieldelmError):
            features = features_of(unpack_signals(samples), model) if samples else None
        if features:
            with suppress(HistoryError):  # it is only a cache
                self._store.put_features(clip, features, model.manifest.id)
        return features

    def _consider(
        self, clip: Clip, signals: Signals, features: ClipWindows, given: Circumstances
    ) -> int:
        appraisal = appraise(features, clip.reason, clip.seconds, given.model, self._sensitivity)
        rival = copy = self._near_copy(clip, appraisal, given)
        if copy:
            copy.count, copy.stretch = copy.count + 1, clip.stretch
            clip.count = copy.count
            self._recounted.add(copy.id)
            if copy.dismissed:
                return 0
        elif len(self._clips) >= MAX_CLIPS:
            rival = self._least_wanted(list(self._clips.values()), given)
        if rival and rival.family == clip.family and not _is_spent(rival, given):
            known = _rank(rival, self._appraisal(rival, given.model))
            if _rank(clip, appraisal) < known + BETTER:
                return 0
        if given.allowance_bytes <= 0:
            return 0
        samples = pack_signals(signals)
        clip.size = len(samples) + sum(array.nbytes for array in features)
        if not self._make_room(clip.size, rival, given):
            return 0
        self._store.add(clip, samples, features, given.model.manifest.id)
        self._store.shrink_to(given.limit_bytes)
        self._clips[clip.id] = clip
        return clip.size

    def _near_copy(self, clip: Clip, appraisal: Appraisal, given: Circumstances) -> Clip | None:
        best, best_lead = None, 0.0
        for other in self._clips.values():
            has_lapsed = other.dismissed and not 0 <= given.now - other.dismissed < DISMISSED_S
            if other.family != clip.family or other.id in given.answered or has_lapsed:
                continue
            least = ALIKE
            if clip.stretch:
                least = ALIKE_IN_A_STRETCH if clip.stretch == other.stretch else ALIKE_STRANGE
            known = self._appraisal(other, given.model)
            if known and (lead := known.likeness(appraisal) - least) >= best_lead:
                best, best_lead = other, lead
        return best

    def _least_wanted(self, clips: list[Clip], given: Circumstances) -> Clip:
        """The oldest that has had its answer, or else the least useful of the largest family."""
        if spent := [clip for clip in clips if _is_spent(clip, given)]:
            return spent[0]
        [(family, _)] = Counter(clip.family for clip in clips).most_common(1)
        crowd = [clip for clip in clips if clip.family == family]
        return min(crowd, key=lambda clip: _rank(clip, self._appraisal(clip, given.model)))

    def _make_room(self, size: int, rival: Clip | None, given: Circumstances) -> bool:
        with self._store.transaction():
            room = CONTENT_SHARE * self._store.room_bytes(given.limit_bytes)
        if size > room:
            return False
        staying = [clip for clip in self._clips.values() if clip is not rival]
        leaving = [rival] if rival else []
        while sum(clip.size for clip in staying) + size > room:
            leaving.append(self._least_wanted(staying, given))
            staying.remove(leaving[-1])
        self._store.remove(leaving)
        for clip in leaving:
            del self._clips[clip.id]
            self._appraisals.pop(clip.id, None)
        return True


def _is_spent(clip: Clip, given: Circumstances) -> bool:
    return clip.dismissed is not None or clip.id in given.answered


def _rank(clip: Clip, appraisal: Appraisal | None) -> float:
    return appraisal.usefulness + COUNT_WEIGHT * math.log(clip.count) if appraisal else -math.inf
