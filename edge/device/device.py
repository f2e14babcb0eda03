"""A state folder at work. Every change is stored first, then shown to the stream in one step."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from msgspec import structs

from edge.device import checkpoint, recovery, teaching
from edge.device.blackbox import Blackbox
from edge.device.folder import StoreError, locked, read_only_error
from edge.device.migration import opened
from edge.device.packs import LessonEntry
from edge.device.store import StoredModel
from edge.device.view import View
from edge.memory import give_back
from edge.model import sandbox
from edge.model.archive import NewerModelError, open_model, pack_model, unpack_model
from edge.model.features import Features, Rows
from edge.model.file import ModelFile, damaged
from edge.model.learner import Learner, Snapshot
from edge.model.lesson import MAX_TAUGHT_LESSONS, Lesson, check_room, checked_label
from edge.model.records import NO_RECORDS, Records, new_id
from edge.model.sums import Reader, Sums
from edge.protocol.lessons import Renamed, Swapped, Taught, Undone
from firmware_bridge.errors import FieldelmError, ModelRefusedError

SensorCheck = Callable[[Snapshot], None]  # raises if the running sensors do not fit
Lessons = Callable[[], Iterator[Lesson]]  # reads them anew at each call


class Device:
    """A device's models and lessons. Its methods are safe from any thread."""

    view: View
    alarm_sensitivity = 1.0  # the service's, by which a lesson is said to alarm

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
        """Let go of the folder."""
        with self._turn:
            self._resources.close()

    def teach(self, lesson: Lesson, new: bool, replaces: str | None = None) -> Taught:
        """Learn a lesson. The one that it ``replaces`` is kept, for if this one is undone."""
        with self._changing():
            before = self.view
            [rows] = self._admit([lesson], new)
            replaced = before.find(replaces)[0] if replaces else None
            self._apply(before.records.giving([lesson], replaced), [lesson], [rows])
            return structs.replace(self._outcome(lesson, rows, before), replaced=replaced)

    def add_to_set(
        self,
        set_id: str,
        lessons: Sequence[Lesson],
        drop: Collection[str] = (),
        replaces: str | None = None,
    ) -> None:
        """Add lessons to a set that is undone as one, and ``drop`` some that it has, for good.

        The set may replace another, which is kept for if this one is undone.
        """
        with self._changing():
            if set_id in self.view.records.undone:
                raise FieldelmError("That set of lessons has been undone.", "undone")
            records = self.view.records.giving(lessons, replaces, set_id).undoing(drop)
            self._apply(records, lessons, self._admit(lessons, new=True))

    def relabel(self, prefix: str, label: str, new: bool) -> Taught:
        """Give the lesson whose id starts so another label."""
        with self._changing():
            before, label, key = self.view, checked_label(label), new_id()
            lesson_id, _, old = before.find(prefix)
            stored = self.lessons([x.id for x in before.lessons if x.id == lesson_id])
            if not stored:
                raise FieldelmError("Only a single lesson that is in force can be relabelled.")
            if label == old and lesson_id not in before.unusable:
                raise FieldelmError(f"That lesson is {label!r} already.")
            teaching.check_label(label, before.classes, new)
            lesson = structs.replace(stored[0], label=label)
            rows = self._active().admit(lesson)
            self._apply(before.records.relabelling(key, lesson_id, label))
            taught = self._outcome(lesson, rows, before)
            return structs.replace(taught, id=key, relabelled=lesson_id)

    def rename(self, old: str, new: str) -> Renamed:
        """Give a class a new name, or merge it into the class that has that name."""
        with self._changing():
            old, new, key, before = checked_label(old), checked_label(new), new_id(), self.view
            self._apply(records := before.renaming(key, old, new))
            anomaly = before.model.manifest.anomaly if before.model else None
            made_normal = bool(anomaly and anomaly.includes(new) and not anomaly.includes(old))
            merged = records.renames[key].merges
            return Renamed(key, old, new, merged, made_normal, self.view.classes)

    def undo(self, prefix: str) -> Undone:
        """Take back the lesson, set, rename or relabel whose id starts so."""
        with self._changing():
            key, kind, label = self.view.find(prefix)
            replaced = {lesson.id for lesson in self.view.replaced()}
            self._apply(self.view.undoing(key))
            view, listed = self.view, self.view.listed()
            restored = [lesson for lesson in listed if lesson.id in replaced]
            return Undone(key, label, listed, view.model_id, view.classes, kind, restored)

    def push(
        self,
        model: bytes | IO[bytes],
        check_sensors: SensorCheck | None = None,
        force: bool = False,
        name: str | None = None,
        date: str | None = None,
    ) -> Swapped:
        """Check a model, take in what it carries, teach it all the lessons, and swap."""
        with self._changing():
            before, (file, carried) = self.view, open_model(model)
            self._check_safe(file, force)
            records, brought = self._brought(file.records, carried)
            learner = Learner.of(file := replace(file, records=records))
            learner.check_known_answers(file)
            if not force:
                recovery.check_faults_stay(before.model, learner.features)
                if check_sensors:
                    check_sensors(learner.snapshot())
            entries = [*before.entries, *brought]
            if before.model and learner.classes:
                dropped = set(before.model.manifest.classes) - set(learner.classes)
                file = replace(file, records=records.retiring(entries, dropped))
            read = self._reader(brought, carried)
            if entries:
                features = learner.features
                del learner
                learner = Learner(self._sums_of(file, features, entries, read))
            content = pack_model(file.with_lessons([], NO_RECORDS))
            pushed = StoredModel(file.id, "", name, date), content
            pardon = recovery.pardon(self._store, file.id)
            self._store.change(
                read({x.id for x in brought}), pushed, records=file.records, **pardon
            )
            self._skipped = []
            self._use(learner)
            return self._swapped(before)

    def merge(self, model: bytes | IO[bytes]) -> Swapped:
        """Take in the lessons and records that a model file carries, and not its model."""
        with self._changing():
            before, (file, carried) = self.view, open_model(model)
            records, brought = self._brought(file.records, carried)
            if brought or records != before.records:
                self._relearn(records, brought, carried)
            return self._swapped(before)

    def settle(self) -> Swapped:
        """Wait for any change that is under way, and say which model is active then."""
        with self._turn:
            return self._swapped(self.view)

    def rollback(self, active: str | None = None, to: str | None = None) -> Swapped:
        """Go back one model. ``active`` and ``to`` are those that the asker saw, if given."""
        with self._changing():
            models = list(self.view.models)
            previous = models[1].id if len(models) > 1 else None
            if active not in (None, self.view.model_id) or to not in (None, previous):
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
                return self._swapped(self.view)
            raise FieldelmError(f"{reason} Push the one you want.", "no_earlier_model")

    def unseed(self, seeded: View) -> None:
        """Take back the first model, if nothing has happened since it was given."""
        with self._working():
            if self.view is seeded and not seeded.entries:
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
            if self._store.entries() != self.view.entries:
                self._load_active()
            elif (card := recovery.card_of(self._store)) != self.view.card:
                self.view = replace(self.view, card=card)

    def pull(self) -> tuple[View, bytes | None, Iterator[Lesson]]:
        """Give the view, the model and the lessons. The device works on meanwhile."""
        with self._working():
            view = self.view
            model = self._store.model(self.view.models[0]) if self.view.model else None
            groups = [[entry.id for entry in pack.entries] for pack in self._store.index.packs]
        return view, model, (lesson for ids in groups for lesson in self.lessons(ids))

    def lessons(self, ids: Sequence[str]) -> list[Lesson]:
        """Read these lessons, as they were given."""
        with self._working():
            return list(self._store.lessons(ids))

    def fact(self, name: str) -> str | None:
        """Give what ``set_fact`` kept."""
        return self._store.index.facts.get(name)

    def lasting(self, name: str, make: Callable[[], str]) -> str:
        """Give a fact that is made once. On a card that cannot be written, it is not kept."""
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

    def _admit(self, lessons: Sequence[Lesson], new: bool) -> list[Rows]:
        """The rows of new lessons, if the device and its model take them."""
        learner, view = self._active(), self.view
        sizes = [x.size for x in view.entries] + [len(x.samples) for x in lessons]
        check_room(len(sizes), sum(sizes), MAX_TAUGHT_LESSONS)
        for lesson in lessons:
            teaching.check_label(lesson.label, view.classes, new)
            if lesson.id in view.records.undone or any(x.id == lesson.id for x in view.entries):
                raise FieldelmError(f"The device already has that lesson, {lesson.id[:8]}.")
        return list(map(learner.admit, lessons))

    def _brought(self, records: Records, carried: Lessons) -> tuple[Records, list[LessonEntry]]:
        """The device's records merged with a file's, and the file's lessons that are new here."""
        view, entries = self.view, list(map(_checked_entry, carried()))
        records = view.merging(records, entries)
        kept = {x.id: x for x in view.entries if x.id not in records.undone}
        brought = [x for x in entries if x.id not in kept and x.id not in records.undone]
        sizes = [x.size for x in (*kept.values(), *brought)]
        check_room(len(sizes), sum(sizes))
        return records, brought

    def _apply(
        self, records: Records, lessons: Sequence[Lesson] = (), rows: Sequence[Rows] = ()
    ) -> None:
        """Store and show a change: by OS-ELM if it only adds these rows, or else afresh."""
        entries = list(map(LessonEntry.of, lessons))
        learner, now = self._learner, [*self.view.entries, *entries]
        added = {lesson.id: lesson.label for lesson in lessons}
        only_adds = learner and learner.features.labels(records, now) == learner.labels | added
        if not (learner and rows and only_adds):
            self._relearn(records, entries, lambda: iter(lessons))
            return
        self._store.change(lessons, records=records)
        try:
            for each in rows:
                learner.learn(each)
        except Exception:  # the lessons are stored, and the readout half changed
            self._learner = None
            learner = self._load(self.view.models[0])
        self._use(learner)
        self._uncounted += sum(len(each.weights) for each in rows)
        if self._uncounted >= checkpoint.WORTH_KEEPING:
            with suppress(MemoryError, FieldelmError):
                file = self._file(self.view.models[0], records)
                self._sums_of(file, learner.features, now, self._store.lessons)

    def _relearn(self, records: Records, entries: list[LessonEntry], more: Lessons) -> None:
        """Solve afresh, before anything is stored, so that a failure changes nothing."""
        read, learner = self._reader(entries, more), None
        if self.view.model:
            file, features = self._file(self.view.models[0], records), self._active().features
            if features.new_names != records.new_names():
                features = Features(file)
            learner = Learner(self._sums_of(file, features, [*self.view.entries, *entries], read))
        self._store.change(read({entry.id for entry in entries}), records=records)
        self._use(learner)

    def _reader(self, entries: list[LessonEntry], more: Lessons) -> Reader:
        """Read the stored lessons, and then those of ``more`` that are about to be."""

        def read(ids: Collection[str]) -> Iterator[Lesson]:
            new = {entry.id for entry in entries}.intersection(ids)
            yield from self._store.lessons(set(ids) - new)
            if new:
                yield from (lesson for lesson in more() if lesson.id in new)

        return read

    def _outcome(self, lesson: Lesson, rows: Rows, before: View) -> Taught:
        assert before.model and self.view.model
        counted = self._active().labels
        probed = [x for x in self.view.lessons if x.id != lesson.id and counted.get(x.id)]
        stored = self._store.lessons(teaching.lessons_to_probe(probed))
        labelled = (structs.replace(x, label=counted[x.id]) for x in stored)
        known = teaching.known_windows(self._active().features, labelled)
        return teaching.outcome(
            lesson, rows, before.model, self.view.model, known, self.alarm_sensitivity
        )

    def _swapped(self, before: View) -> Swapped:
        view, names = self.view, self._learner.features.names if self._learner else {}
        old, new = ({lesson.id for lesson in each.lessons} for each in (before, view))
        return Swapped(
            model=view.model_id,
            classes=view.classes,
            lessons_carried=len(new) - len(view.unusable),
            lessons_unusable=[lesson for lesson in view.listed() if lesson.unusable],
            lessons_gained=len(new - old),
            lessons_removed=len(old - new),
            renamed={trained: now for trained, now in names.items() if trained != now},
            knowledge=view.knowledge,
        )

    def _file(self, stored: StoredModel, records: Records) -> ModelFile:
        return replace(unpack_model(self._store.model(stored)), records=records)

    def _check_safe(self, file: ModelFile, force: bool) -> None:
        if not force:
            recovery.check_welcome(self._store, file)
        if self._is_service or self._learner:
            sandbox.try_out(file)
        else:  # nothing is serving, so there is nothing to shield
            from edge.model.screening import screen_graph

            for graph in file.graphs:
                screen_graph(graph)

    def _sums_of(
        self, file: ModelFile, features: Features, entries: list[LessonEntry], read: Reader
    ) -> Sums:
        labels = features.labels(file.records, entries)
        sums = checkpoint.sums_of(self._store, file, features, labels, read)
        self._uncounted = sums.changed_rows if sums.changed_rows < checkpoint.WORTH_KEEPING else 0
        return sums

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
            file = self._file(stored, self._store.index.records)
            entries, read = self._store.entries(), self._store.lessons
            return Learner(self._sums_of(file, Features(file), entries, read))

    def _use(self, learner: Learner | None) -> None:
        entries, records, unusable = self._store.entries(), self._store.index.records, {}
        if learner:
            waiting = records.waiting(records.labels(entries), learner.manifest.classes)
            unusable = learner.unusable | waiting
        self.view = View(
            model=learner.snapshot() if learner else None,
            models=self._store.index.models[len(self._skipped) :],
            entries=entries,
            records=records,
            unusable=unusable,
            rolled_back=next(iter(self._skipped), self.fact(recovery.ROLLED_BACK)),
            card=recovery.card_of(self._store),
        )
        self._learner = learner


def no_model() -> FieldelmError:
    """Make the error for a change that needs a model."""
    return FieldelmError(
        "The device has no model. Train one, then: fieldelm push MODEL.felm", "no_model"
    )


def _checked_entry(lesson: Lesson) -> LessonEntry:
    try:
        _ = lesson.signals
    except FieldelmError as error:
        raise damaged(f"lesson {lesson.id[:8]} is unreadable") from error
    return LessonEntry.of(lesson)
