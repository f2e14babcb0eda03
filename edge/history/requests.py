"""Answers what is asked about the history and the clips, with or without a running service."""

import itertools
import math
import secrets
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from typing import NamedTuple

from edge.device.device import Device
from edge.history.appraisal import Appraisal
from edge.history.clips import Clip
from edge.history.database import HistoryError
from edge.history.listing import part_of
from edge.history.log import TYPES, Log, LogRow, Query, ServiceRun
from edge.history.questions import Questions
from edge.history.trend import trend
from edge.model.lesson import Lesson, unpack_signals
from edge.service import protocol
from edge.service.protocol import Reply, Request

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

    def answer(self, request: Request, present: Present | None = None) -> Iterator[Reply]:
        match request:
            case protocol.History():
                yield from self._history(request, present or Present())
            case protocol.Review():
                yield self._review(request.limit)
            case protocol.Clip():
                clip, samples = self.questions.find(request.id)
                yield _clip_facts(clip, self._runs_if_readable()) | {"samples": samples}
            case protocol.Teach(clip=str(prefix)):
                yield self._teach(prefix, request)
            case protocol.Dismiss():
                with self.questions.turn:
                    clip, _ = self.questions.find(request.id)
                    self.questions.dismiss(clip, time.time())
                yield {"dismissed": clip.id}
            case protocol.KeepClips():
                with self.questions.turn:
                    self._device.set_fact(CLIPS_FACT, "on" if request.on else "off")
                    self.keeps_clips = request.on
                yield {"keeping": request.on}
            case protocol.Erase():
                self.questions.erase()
                if request.log:
                    self.log.erase()
                yield {"erased": ["clips", "log"] if request.log else ["clips"]}

    def _history(self, request: protocol.History, present: Present) -> Iterator[Reply]:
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
            yield {"entries": part}
            part = following
        reply: Reply = {"entries": part, "more": next(found, None) is not None}
        if request.step_s:
            reply["trend"] = trend(self.log, runs, since, until, request.step_s)
        yield reply

    def _entry(self, run: ServiceRun, entry: LogRow, present: Present) -> Reply:
        return {
            "type": entry.type,
            "label": entry.label,
            "start": _date(run, entry.start),
            "end": _date(run, entry.end),
            "ongoing": run.key == self.log.run_key and entry.number in present.under_way,
            "run": run.id,
            "run_s": round(entry.start, 3),
        } | entry.details

    def _review(self, limit: int | None) -> Reply:
        ranked = self.questions.ranked(self._device.view.model, self.answered())
        runs = self._runs_if_readable()
        clips = [_clip_facts(x, runs) | _opinion(x, appraisal) for x, appraisal in ranked[:limit]]
        return {"clips": clips, "total": len(ranked), "keeping": self.keeps_clips}

    def _runs_if_readable(self) -> list[ServiceRun]:
        """Without the log, a clip lacks only its date."""
        try:
            return self.log.runs()
        except HistoryError:
            return []

    def _teach(self, prefix: str, request: protocol.Teach) -> Reply:
        """A clip has one answer, so a second lesson from it replaces the first."""
        with self.questions.turn:
            clip, samples = self.questions.find(prefix)
            signals = unpack_signals(samples)
            if request.span:
                signals = part_of(signals, *request.span)
            lesson_id = str(uuid.UUID(clip.id + secrets.token_hex(ID_DIGITS // 2)))
            lesson = Lesson.of(request.label, signals, lesson_id)
            taught = self._device.teach(lesson, request.new, self.answered().get(clip.id))
        return taught | {"clip": clip.id}


def answer(device: Device, request: Request) -> Iterator[Reply]:
    """Answer from the files alone."""
    with closing(Archive(device)) as memory:
        yield from memory.answer(request)


def new_clip_id() -> str:
    return secrets.token_hex(ID_DIGITS // 2)


def _date(run: ServiceRun | None, run_s: float) -> str | None:
    if run is None or run.began is None:
        return None
    return datetime.fromtimestamp(run.began + run_s, UTC).isoformat(timespec="milliseconds")


def _clip_facts(clip: Clip, runs: Sequence[ServiceRun]) -> Reply:
    run = next((run for run in runs if run.key == clip.run), None)
    return {
        "id": clip.id,
        "reason": clip.reason,
        "seconds": clip.seconds,
        "start": _date(run, clip.start),
        "count": clip.count,
        "change": clip.change,
    }


def _opinion(clip: Clip, appraisal: Appraisal | None) -> Reply:
    if appraisal is None:
        return {"label": clip.label, "reads": None, "usable": False}
    return {
        "label": clip.label or appraisal.label,
        "reads": None if appraisal.is_unknown else appraisal.label,
        "usable": True,
    }
