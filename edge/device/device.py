"""A state folder at work. Every change is stored first, then shown to the stream in one step."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from msgspec import structs

from edge.device import checkpoint, recovery, teaching
from edge.device.blackbox import Blackbox
from edge.device.folder import StoreError, locked, read_only_error
from edge.device.migration import opened
from edge.device.packs import LessonEntry
from edge.device.store import StoredModel
from edge.memory import give_back
from edge.model import sandbox
from edge.model.archive import NewerModelError, open_model, pack_model, unpack_model
from edge.model.features import Features
from edge.model.file import ModelFile, damaged
from edge.model.learner import Learner, Snapshot
from edge.model.lesson import MAX_TAUGHT_LESSONS, Lesson, check_room
from edge.protocol.lessons import CardHealth, Taught
from firmware_bridge.errors import FieldelmError, ModelRefusedError

SensorCheck = Callable[[Snapshot], None]  # raises if the running sensors do not fit


@dataclass(frozen=True)
class View:
    """The device at one moment, readable from any thread without waiting."""

    model: Snapshot | None
    models: Sequence[StoredModel]  # the active one, and then where rollback leads
    lessons: Sequence[LessonEntry]
    unusable: dict[str, str]  # lesson id -> why the active model cannot learn it
    rolled_back: str | None  # why the device last left a model by itself
    card: CardHealth

    @property
    def model_id(self) -> str | None:
        """The active model's id."""
        return self.model.manifest.id if self.model else None

    @property
    def classes(self) -> list[str]:
        """The active model's classes, with the taught ones."""
        return list(self.model.classes) if self.model else []


class Device:
    view: View

    def __init__(self, folder: Path, wait_s: float = 0.0, is_service: bool = False) -> None:
        self.folder, self._is_service = folder, is_service
        self._turn = threading.RLock()
        self._learner: Learner | None = None
        self._skipped: list[str] = []  # why each model above the active one did not load
        self._uncounted = 0  # rows taught since the sums were kept
        with ExitStack() as stack:
            stack.enter_context(locked(folder, wait_s))
            self._store = stack.enter_context(opened(folder))
            self.blackbox = stack.enter_context(closing(Blackbox(folder)))
            if is_service:
                stack.enter_context(self.blackbox.recording_fatal_signals())
            recovery.judge(self._store, self.blackbox.last_run)
            self._use(None)
            with self._working():
                self._load_active()
            self._resources = stack.pop_all()

    def close(self) -> None:
        with self._turn:
            self._resources.close()

    def teach(self, lesson: Lesson, new: bool, replaces: str | None = None) -> Taught:
        """Learn a lesson. With ``replaces``, that lesson is undone in the same change."""
        with self._changing():
            learner, before = self._active(), self.view.model
            assert before
            teaching.check_label(lesson.label, before.classes, new)
            sizes = [entry.size for entry in self.view.lessons]
            check_room(len(sizes) + 1, sum(sizes) + len(lesson.samples), MAX_TAUGHT_LESSONS)
            rows = learner.rows_of(lesson)
            teaching.check_sensors(rows)
            if lesson.id in self._seen():
                raise FieldelmError(f"The device already has that lesson, {lesson.id[:8]}.")
            replaced = _find(self.view.lessons, replaces).id if replaces else None
            learner = (
                self._learner_of(self._file(), learner.features, replaced) if replaced else learner
            )
            self._store.change(add=[lesson], undo=replaced)
            try:
                learner.learn(rows)
            except Exception:  # the lesson is stored, and the readout half changed
                self._learner = None
                learner = self._learner_of(self._file(), learner.features)
            self._use(learner)
            self._uncounted += len(rows.weights)
            after = self.view.model or before
            outcome = teaching.outcome(lesson, rows, before, after)
            del rows
            probed = self._store.lessons(teaching.lessons_to_probe(self.view.lessons, lesson.label))
            others = teaching.effect_on_others(
                lesson.label, learner.features, probed, before, after
            )
            self._keep_sums(learner.features)
            return structs.replace(outcome, others=others, replaced=replaced)

    def undo(self, prefix: str) -> LessonEntry:
        with self._changing():
            lost = self._store.index.lost.items()
            entry = _find(
                [*self.view.lessons, *(LessonEntry(*x, "", 0, 0, 0) for x in lost)], prefix
            )
            learner = self._active() if self.view.model else None
            if learner:
                learner = self._learner_of(self._file(), learner.features, without=entry.id)
            self._store.change(undo=entry.id)
            self._use(learner)
            return entry

    def push(
        self,
        model: bytes | IO[bytes],
        check_sensors: SensorCheck | None = None,
        force: bool = False,
        name: str | None = None,
        date: str | None = None,
    ) -> tuple[View, int]:
        """Check a model, teach it the lessons, and swap. Also counts the lessons it brought."""
        with self._changing():
            file, carried = open_model(model)
            self._check_safe(file, force)
            learner, seen = Learner.of(file), self._seen()
            learner.check_known_answers(file)
            if check_sensors and not force:
                check_sensors(learner.snapshot())

            def brought() -> Iterator[Lesson]:
                return (lesson for lesson in carried() if lesson.id not in seen)

            sizes = list(map(_checked_size, brought()))
            stored = [entry.size for entry in self.view.lessons]
            check_room(len(sizes + stored), sum(sizes + stored))
            if sizes or stored:
                features = learner.features
                del learner
                learner = self._learner_of(file, features, more=brought())
            pushed = StoredModel(file.id, "", name, date), pack_model(file)
            self._store.change(brought(), push=pushed, **recovery.pardon(self._store, file.id))
            self._skipped = []
            self._use(learner)
            return self.view, len(sizes)

    def rollback(self, active: str | None = None, to: str | None = None) -> View:
        """Go back one model. ``active`` and ``to`` are those that the asker saw, if given."""
        with self._changing():
            models = list(self.view.models)
            now = [stored.id for stored in models[:2]]
            if any(seen and seen not in now[at : at + 1] for at, seen in enumerate((active, to))):
                raise FieldelmError("The models have changed meanwhile. Look again.", "changed")
            reason = "There is no earlier model to go back to."
            for at in range(1, 2 if to else len(models)):
                try:
                    learner = self._load(models[at])
                except ModelRefusedError as error:
                    reason = f"Model {models[at].id} cannot be loaded. {error}"
                    continue
                self._store.change(models=models[at:])
                self._skipped = []
                self._use(learner)
                return self.view
            raise FieldelmError(f"{reason} Push the one you want.", "no_earlier_model")

    def unseed(self, seeded: View) -> None:
        """Take back the first model, if nothing has happened since it was given."""
        with self._working():
            if self.view is seeded and not seeded.lessons:
                self._store.change(models=self._store.index.models[1:])
                self._load_active()

    def fail(self, model_id: str, reason: str) -> None:
        """Go back from a model that failed on the stream."""
        with self._changing():
            if self.view.model and self.view.model.manifest.id == model_id:
                recovery.ban(self._store, model_id, reason)
                self._load_active()

    def check_card(self) -> None:
        """Read all that is stored, so that one damaged copy is mended before the other fails."""
        with self._turn:
            self._store.check(everything=True)
            if self._store.entries() != self.view.lessons:
                self._load_active()
            elif (card := recovery.card_of(self._store)) != self.view.card:
                self.view = replace(self.view, card=card)

    def pull(self) -> tuple[bytes | None, Iterator[Lesson]]:
        """The active model, if there is one, and the lessons. The device works on meanwhile."""
        with self._working():
            model = self._store.model(self.view.models[0]) if self.view.model else None
            groups = [[entry.id for entry in pack.entries] for pack in self._store.index.packs]
        if not (model or groups):
            raise no_model()
        return model, (lesson for ids in groups for lesson in self.lessons(ids))

    def lessons(self, ids: Sequence[str]) -> list[Lesson]:
        with self._working():
            return list(self._store.lessons(ids))

    @property
    def undone(self) -> Sequence[str]:
        return self._store.index.undone

    def fact(self, name: str) -> str | None:
        return self._store.index.facts.get(name)

    def lasting(self, name: str, make: Callable[[], str]) -> str:
        """A fact that is made once. On a card that cannot be written, it lasts for this run."""
        if (value := self.fact(name)) is None:
            with suppress(StoreError):
                self.set_fact(name, value := make())
        return value or make()

    def set_fact(self, name: str, value: str) -> None:
        """Keep a small setting as safely as the lessons."""
        with self._turn:
            self._store.set_fact(name, value)

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Take a turn, after which any damage that was met is mended."""
        with self._turn:
            try:
                yield
            except MemoryError as error:
                raise FieldelmError(
                    "The device ran out of memory. Nothing is lost: see 'fieldelm status', and "
                    "try again."
                ) from error
            finally:
                if self._store.has_met_damage:
                    self.check_card()
                give_back()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        if not self._store.is_writable:
            raise read_only_error(self.folder)
        with self._working():
            yield

    def _active(self) -> Learner:
        if self._learner is None and self.view.model:  # a failed lesson dropped it
            self._load_active()
        if self._learner is None:
            raise no_model()
        return self._learner

    def _file(self) -> ModelFile:
        return unpack_model(self._store.model(self.view.models[0]))

    def _seen(self) -> set[str]:
        return {entry.id for entry in self.view.lessons}.union(self.undone)

    def _check_safe(self, file: ModelFile, force: bool) -> None:
        if not force:
            recovery.check_welcome(self._store, file)
        if self._is_service or self._learner:
            sandbox.try_out(file)
        else:  # nothing is serving, so there is nothing to shield
            from edge.model.screening import screen_graph

            for graph in file.graphs:
                screen_graph(graph)

    def _learner_of(
        self,
        file: ModelFile,
        features: Features,
        without: str | None = None,
        more: Iterator[Lesson] | tuple[()] = (),
    ) -> Learner:
        sums = checkpoint.sums_of(self._store, file, features, without)
        sums.add(more)
        checkpoint.keep(self._store, file, sums)
        self._uncounted = sums.changed_rows if sums.changed_rows < checkpoint.WORTH_KEEPING else 0
        return Learner(sums)

    def _keep_sums(self, features: Features) -> None:
        if self._uncounted >= checkpoint.WORTH_KEEPING:
            with suppress(MemoryError, FieldelmError):
                file, self._uncounted = self._file(), 0
                checkpoint.keep(self._store, file, checkpoint.sums_of(self._store, file, features))

    def _load_active(self) -> None:
        """Run the newest model that loads. One that does not is kept, as its trouble may pass."""
        learner, skipped = None, []
        for stored in self._store.index.models:
            try:
                learner = self._load(stored)
                break
            except NewerModelError:
                raise  # the model is fine; this runtime is too old to judge it
            except (ModelRefusedError, MemoryError) as error:
                if isinstance(error, MemoryError) and not self._is_service:
                    raise
                cause = "Memory ran out." if isinstance(error, MemoryError) else error
                skipped.append(f"Model {stored.id} could not be loaded. {cause}")
        self._skipped = skipped
        self._use(learner)

    def _load(self, stored: StoredModel) -> Learner:
        with self.blackbox.watching(stored.id, loading=True):
            file = unpack_model(self._store.model(stored))
            return self._learner_of(file, Features(file))

    def _use(self, learner: Learner | None) -> None:
        self.view = View(
            model=learner.snapshot() if learner else None,
            models=self._store.index.models[len(self._skipped) :],
            lessons=self._store.entries(),
            unusable=learner.unusable if learner else {},
            rolled_back=next(iter(self._skipped), self.fact(recovery.ROLLED_BACK)),
            card=recovery.card_of(self._store),
        )
        self._learner = learner


def no_model() -> FieldelmError:
    return FieldelmError(
        "The device has no model. Train one, then: fieldelm push MODEL.felm", "no_model"
    )


def _checked_size(lesson: Lesson) -> int:
    try:
        _ = lesson.signals
    except FieldelmError as error:
        raise damaged(f"lesson {lesson.id[:8]} is unreadable") from error
    return len(lesson.samples)


def _find(lessons: Sequence[LessonEntry], prefix: str) -> LessonEntry:
    wanted = prefix.strip().lower()
    found = [entry for entry in lessons if wanted and entry.id.startswith(wanted)]
    if len(found) > 1:
        raise FieldelmError(f"{len(found)} lessons' ids start with {prefix!r}. Type more of it.")
    if not found:
        raise FieldelmError(
            f"No lesson's id starts with {prefix!r}. See 'fieldelm lessons'.", "no_lesson"
        )
    return found[0]
