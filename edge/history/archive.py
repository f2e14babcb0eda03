"""Answers what is asked about the history and the clips, with or without a running service."""

import io
import secrets
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

import msgspec

from edge.device.device import Device
from edge.files import scratch_folder
from edge.history.appraisal import Appraisal
from edge.history.clips import Clip
from edge.history.database import HistoryError
from edge.history.entries import Present, date_of, find_entries
from edge.history.listing import part_of
from edge.history.log import Log, ServiceRun
from edge.history.questions import Questions
from edge.model.lesson import Lesson, unpack_signals
from edge.protocol.base import Router
from edge.protocol.frames import PIECE_BYTES
from edge.protocol.history import (
    ClipFacts,
    ClipSamples,
    CopyHistory,
    Dismiss,
    Dismissed,
    Entries,
    Erase,
    Erased,
    GetClip,
    History,
    HistoryFile,
    HistoryPiece,
    KeepClips,
    Keeping,
    OpenQuestions,
    Question,
    RestoreHistory,
    Review,
)
from edge.protocol.lessons import FromClip, Taught, Teach
from edge.service.ledger import Ledger, read_ledger, write_ledger
from firmware_bridge.errors import FieldelmError

CLIPS_FACT = "clips"  # kept with the lessons, so that losing the history never turns clips on
ID_DIGITS = 16
LOSS_FACT, LOSS_SHOWN_S = "history_loss", 30 * 86_400.0


class Archive:
    """A device's log and clips.

    A lesson's id starts with the id of the clip that it was taught from. So the lessons alone say
    which clips have their answer, through any undo or power cut.
    """

    def __init__(self, device: Device, alarm_sensitivity: float = 1.0) -> None:
        self.log = Log(device.folder, self._note_loss)
        self.questions = Questions(device.folder, alarm_sensitivity, self._note_loss)
        self.keeps_clips = device.fact(CLIPS_FACT) != "off"
        self._device = device
        self._answered: tuple[object, dict[str, str]] = (None, {})

    @property
    def loss(self) -> str | None:
        """What damage has cost the history lately."""
        date, message = msgspec.json.decode(self._device.fact(LOSS_FACT) or "[0, null]")
        return str(message) if message and time.time() - date < LOSS_SHOWN_S else None

    def close(self) -> None:
        """Close the files."""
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
        router.add(CopyHistory, self._copy)
        router.add(RestoreHistory, self._restore)

    def erase(self, request: Erase) -> Erased:
        """Delete the clips, and the log if that is asked."""
        self.questions.erase()
        if request.log:
            self.log.erase()
        return Erased(["clips", "log"] if request.log else ["clips"])

    def _note_loss(self, message: str) -> None:
        if message != self.loss:
            with suppress(FieldelmError):  # on a card that cannot be written
                self._device.set_fact(
                    LOSS_FACT, msgspec.json.encode([time.time(), message]).decode()
                )

    def _copy(self, request: CopyHistory) -> Iterator[HistoryPiece]:
        with tempfile.TemporaryDirectory(dir=scratch_folder()) as name:
            folder = Path(name)
            self.log.copy_to(folder / "log.sqlite")
            if request.clips:
                self.questions.copy_to(folder / "clips.sqlite")
            write_ledger(folder, read_ledger(self._device.folder))
            for path in folder.iterdir():
                with path.open("rb") as file:
                    while piece := file.read(PIECE_BYTES):
                        yield HistoryPiece(cast(HistoryFile, path.name), piece)

    def _restore(self, request: RestoreHistory) -> HistoryFile:
        given = (
            io.BytesIO(request.content) if isinstance(request.content, bytes) else request.content
        )
        with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
            with (path := Path(folder, request.name)).open("wb") as file:
                shutil.copyfileobj(given, file)
            if request.name == "log.sqlite":
                self.log.merge(path)
            elif request.name == "clips.sqlite":
                self.questions.merge(path)
            elif (ledger := read_ledger(path.parent)).running_s > read_ledger(
                self._device.folder
            ).running_s:
                write_ledger(
                    self._device.folder, Ledger(running_s=ledger.running_s, starts=ledger.starts)
                )
        return request.name

    def _clip(self, request: GetClip) -> ClipSamples:
        clip, samples = self.questions.find(request.id)
        return ClipSamples(_clip_facts(clip, self._runs_if_readable()), samples)

    def _dismiss(self, request: Dismiss) -> Dismissed:
        if request.undo:
            return Dismissed(self.questions.restore(request.id).id)
        with self.questions.turn:
            clip, _ = self.questions.find(request.id)
            self.questions.dismiss(clip, time.time())
        return Dismissed(clip.id)

    def _keep_clips(self, request: KeepClips) -> Keeping:
        with self.questions.turn:
            self._device.set_fact(CLIPS_FACT, "on" if request.on else "off")
            self.keeps_clips = request.on
        return Keeping(request.on)

    def history(self, request: History, present: Present | None = None) -> Iterator[Entries]:
        """Find entries of the log, and give them in parts."""
        for part in find_entries(self.log, request, present or Present()):
            yield msgspec.structs.replace(part, loss=self.loss)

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
    """Make an id for a clip, with which the id of its lesson will start."""
    return secrets.token_hex(ID_DIGITS // 2)


def _clip_facts(clip: Clip, runs: Sequence[ServiceRun]) -> ClipFacts:
    start = date_of(next((run for run in runs if run.key == clip.run), None), clip.start)
    return ClipFacts(clip.id, clip.reason, clip.seconds, start, clip.count, clip.change)


def _question(clip: Clip, runs: Sequence[ServiceRun], appraisal: Appraisal | None) -> Question:
    facts = msgspec.structs.asdict(_clip_facts(clip, runs))
    if appraisal is None:
        return Question(**facts, label=clip.label, reads=None, usable=False)
    reads = None if appraisal.is_unknown else appraisal.label
    return Question(**facts, label=clip.label or appraisal.label, reads=reads, usable=True)
