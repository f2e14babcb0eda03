"""The changes that can be made to a device: to its lessons, and to its models."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import IO

from msgspec import structs

from edge.device import recovery, teaching
from edge.device.packs import LessonEntry
from edge.device.state import Lessons, State
from edge.device.store import StoredModel
from edge.device.view import View
from edge.model import sandbox
from edge.model.archive import open_model, pack_model
from edge.model.features import Rows
from edge.model.file import ModelFile, damaged
from edge.model.learner import Learner, Snapshot
from edge.model.lesson import MAX_TAUGHT_LESSONS, Lesson, check_room, checked_label
from edge.model.records import NO_RECORDS, Records, new_id
from edge.protocol.lessons import Renamed, Swapped, Taught, Undone
from edge.signals.signal import Signals
from edge.starters import STARTER
from firmware_bridge.errors import FieldelmError, ModelRefusedError

SensorCheck = Callable[[Snapshot], None]  # raises if the running sensors do not fit


class Device(State):
    """A device's models and lessons. Changes take turns, and each is made whole or not at all."""

    alarm_sensitivity = 1.0  # the service's, by which a lesson is said to alarm

    def teach(self, lesson: Lesson, new: bool, replaces: str | None = None) -> Taught:
        """Learn a lesson. The one that it ``replaces`` is kept, for if this one is undone."""
        with self._changing(), ExitStack() as stack:
            if not self._store.index.models:
                teaching.check_label(lesson.label, (), new)
                self.take_starter(lesson.signals)
                stack.callback(self.drop_unused_starter)
            before = self.view
            [rows] = self._admit([lesson], new)
            replaced = before.find(replaces)[0] if replaces else None
            self._apply(before.records.giving([lesson], replaced), [lesson], [rows])
            taught = self._outcome(lesson, rows, before)
            del rows
            self._keep_sums()
            return structs.replace(taught, replaced=replaced)

    def take_starter(self, signals: Signals) -> None:
        """If there is no model, start from the starter that reads these sensors."""
        with self._changing():
            if not self._store.index.models:  # one that will not load now may do so later
                from edge.starters.joining import starter_for

                self.push(pack_model(starter_for(signals)))

    def drop_unused_starter(self) -> None:
        """Give up a starter that has no lessons, so that the next one fits the sensors of then."""
        with self._working():
            if self.view.model and self.view.model.manifest.method == STARTER:
                self.unseed(self.view)

    def add_to_set(
        self, set_id: str, lessons: Sequence[Lesson], replaces: str | None = None
    ) -> None:
        """Add lessons to a set that is undone as one.

        The set may replace another, which is kept for if this one is undone.
        """
        with self._changing():
            if set_id in self.view.records.undone:
                raise FieldelmError("That set of lessons has been undone.", "undone")
            records = self.view.records.giving(lessons, replaces, set_id)
            self._apply(records, lessons, self._admit(lessons, new=True))
            self._keep_sums()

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
            # What the model made of these samples came from the wrong label, and is no warning.
            return structs.replace(
                taught, id=key, relabelled=lesson_id, resembled=[], new_conditions=False
            )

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
            self.drop_unused_starter()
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
            pushed = StoredModel(file.id, "", name, date), _bare(file)
            pardon = recovery.pardon(self._store, file.id)
            self._store.change(
                read({x.id for x in brought}), pushed, records=file.records, **pardon
            )
            self._use(learner, skipped=[])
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
                self._use(learner, skipped=[])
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

    def _check_safe(self, file: ModelFile, force: bool) -> None:
        if not force:
            recovery.check_welcome(self._store, file)
        if any(self._store.holds(x, _bare(file)) for x in self.view.models if x.id == file.id):
            return  # these very bytes have been tried here before
        if self._is_service or self._learner:
            sandbox.try_out(file)
        else:  # nothing is serving, so there is nothing to shield
            from edge.model.screening import screen_graph

            for graph in file.graphs:
                screen_graph(graph)


def no_model() -> FieldelmError:
    """Make the error for a change that needs a model."""
    return FieldelmError(
        "The device has no model yet. Start one with 'fieldelm baseline --for 24h' or 'fieldelm "
        "teach LABEL --new', or push one that you have trained.",
        "no_model",
    )


def _bare(file: ModelFile) -> bytes:
    return pack_model(file.with_lessons([], NO_RECORDS))


def _checked_entry(lesson: Lesson) -> LessonEntry:
    try:
        _ = lesson.signals
    except FieldelmError as error:
        raise damaged(f"lesson {lesson.id[:8]} is unreadable") from error
    return LessonEntry.of(lesson)
