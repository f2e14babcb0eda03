"""Answers what is asked about the history and the clips, with or without a running service."""

import itertools
import math
import secrets
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, cast

import msgspec

from edge.device.device import Device
from edge.history.appraisal import Appraisal
from edge.history.clips import Clip
from edge.history.database import HistoryError
from edge.history.listing import part_of
from edge.history.log import TYPES, Log, LogRow, Query, ServiceRun
from edge.history.questions import Questions
from edge.history.trend import trend
from edge.model.lesson import Lesson, unpack_signals
from edge.protocol.base import Router
from edge.protocol.history import (
    ClipFacts,
    ClipSamples,
    Dismiss,
    Dismissed,
    Entries,
    Entry,
    Erase,
    Erased,
    GetClip,
    History,
    KeepClips,
    Keeping,
    OpenQuestions,
    Question,
    Review,
)
from edge.protocol.lessons import FromClip, Taught, Teach

CLIPS_FACT = "clips"  # kept with the lessons, so that losing the history never turns clips on
ID_DIGITS = 16
ENTRIES_PER_REPLY = 1000
_SPANS = tuple(kind for kind in TYPES if kind != "minute")


class Present(NamedTuple):
    """What only a running service knows."""

    elapsed_s: float = 0.0
    under_way: Collection[int] = ()  # the numbers of entries


class Archive:
    """A device's log and clips.

    A lesson's id starts with the id of the clip that it was taught from. So the lessons alone say
    which clips have their answer, through any undo or power cut.
    """

    def __init__(self, device: Device) -> None:
        self.log, self.questions = Log(device.folder), Questions(device.folder)
        self.keeps_clips = device.fact(CLIPS_FACT) != "off"
        self._device = device
        self._answered: tuple[object, dict[str, str]] = (None, {})

    def close(self) -> None:
        self.log.close()
        self.questions.close()

    def answered(self) -> dict[str, str]:
        """Each lesson's id, by the id of the clip that it may have come from."""
        if (lessons := self._device.view.lessons) is not self._answered[0]:
            self._answered = lessons, {x.id.replace("-", "")[:ID_DIGITS]: x.id for x in lessons}
        return self._answered[1]

    def add_handlers(self, router: Router) -> None:
        """Have a router send the history's requests here."""
        router.add(History, self.history)
        router.add(Review, self.review)
        router.add(GetClip, self._clip)
        router.add(FromClip, self._teach)
        router.add(Dismiss, self._dismiss)
        router.add(KeepClips, self._keep_clips)
        router.add(Erase, self.erase)

    def erase(self, request: Erase) -> Erased:
        """Delete the clips, and the log if that is asked."""
        self.questions.erase()
        if request.log:
            self.log.erase()
        return Erased(["clips", "log"] if request.log else ["clips"])

    def _clip(self, request: GetClip) -> ClipSamples:
        clip, samples = self.questions.find(request.id)
        return ClipSamples(_clip_facts(clip, self._runs_if_readable()), samples)

    def _dismiss(self, request: Dismiss) -> Dismissed:
        with self.questions.turn:
            clip, _ = self.questions.find(request.id)
            self.questions.dismiss(clip, time.time())
        return Dismissed(clip.id)

    def _keep_clips(self, request: KeepClips) -> Keeping:
        with self.questions.turn:
            self._device.set_fact(CLIPS_FACT, "on" if request.on else "off")
            self.keeps_clips = request.on
        return Keeping(request.on)

    def history(self, request: History, present: Present = Present()) -> Iterator[Entries]:  # noqa: B008
        """Find entries of the log, and give them in parts."""
        runs = self.log.runs()
        if runs and runs[-1].key == self.log.run_key and runs[-1].began is None and request.now:
            runs[-1] = runs[-1]._replace(began=request.now - present.elapsed_s)
        since = -math.inf if request.since is None else request.since
        until = math.inf if request.until is None else request.until
        query = Query(request.types or _SPANS, request.label, since, until)
        found = self.log.find(runs, query)
        entries = (self._entry(*pair, present) for pair in itertools.islice(found, request.limit))
        part = list(itertools.islice(entries, ENTRIES_PER_REPLY))
        while following := list(itertools.islice(entries, ENTRIES_PER_REPLY)):
            yield Entries(part)
            part = following
        steps = trend(self.log, runs, since, until, request.step_s) if request.step_s else None
        yield Entries(part, next(found, None) is not None, steps)

    def _entry(self, run: ServiceRun, entry: LogRow, present: Present) -> Entry:
        fields = {
            "type": entry.type,
            "label": entry.label,
            "start": _date(run, entry.start),
            "end": _date(run, entry.end),
            "ongoing": run.key == self.log.run_key and entry.number in present.under_way,
            "run": run.id,
            "run_s": round(entry.start, 3),
        }
        return cast(Entry, msgspec.convert(fields | entry.details, Entry))

    def review(self, request: Review) -> OpenQuestions:
        """List the clips that have no answer yet."""
        ranked = self.questions.ranked(self._device.view.model, self.answered())
        runs = self._runs_if_readable()
        clips = [_question(x, runs, appraisal) for x, appraisal in ranked[: request.limit]]
        return OpenQuestions(clips, len(ranked), self.keeps_clips)

    def _runs_if_readable(self) -> list[ServiceRun]:
        """Without the log, a clip lacks only its date."""
        try:
            return self.log.runs()
        except HistoryError:
            return []

    def _teach(self, request: Teach) -> Taught:
        """A clip has one answer, so a second lesson from it replaces the first."""
        with self.questions.turn:
            source = request.source
            assert isinstance(source, FromClip)
            clip, samples = self.questions.find(source.id)
            signals = unpack_signals(samples)
            if source.part:
                signals = part_of(signals, *source.part)
            lesson_id = str(uuid.UUID(clip.id + secrets.token_hex(ID_DIGITS // 2)))
            lesson = Lesson.of(request.label, signals, lesson_id)
            taught = self._device.teach(lesson, request.new, self.answered().get(clip.id))
        return msgspec.structs.replace(taught, clip=clip.id)


def new_clip_id() -> str:
    return secrets.token_hex(ID_DIGITS // 2)


def _date(run: ServiceRun | None, run_s: float) -> str | None:
    if run is None or run.began is None:
        return None
    return datetime.fromtimestamp(run.began + run_s, UTC).isoformat(timespec="milliseconds")


def _clip_facts(clip: Clip, runs: Sequence[ServiceRun]) -> ClipFacts:
    start = _date(next((run for run in runs if run.key == clip.run), None), clip.start)
    return ClipFacts(clip.id, clip.reason, clip.seconds, start, clip.count, clip.change)


def _question(clip: Clip, runs: Sequence[ServiceRun], appraisal: Appraisal | None) -> Question:
    facts = msgspec.structs.asdict(_clip_facts(clip, runs))
    if appraisal is None:
        return Question(**facts, label=clip.label, reads=None, usable=False)
    reads = None if appraisal.is_unknown else appraisal.label
    return Question(**facts, label=clip.label or appraisal.label, reads=reads, usable=True)
