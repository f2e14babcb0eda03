"""An open state folder, and the readout that is kept equal to what it stores."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from edge.device import checkpoint, recovery
from edge.device.blackbox import Blackbox
from edge.device.folder import StoreError, locked, read_only_error
from edge.device.migration import opened
from edge.device.packs import LessonEntry
from edge.device.store import StoredModel
from edge.device.view import View
from edge.memory import give_back
from edge.model.archive import NewerModelError, unpack_model
from edge.model.features import Features, Rows
from edge.model.file import ModelFile
from edge.model.learner import Learner
from edge.model.lesson import Lesson
from edge.model.records import Records
from edge.model.sums import Reader, Sums
from firmware_bridge.errors import FieldelmError, ModelRefusedError

Lessons = Callable[[], Iterator[Lesson]]  # reads them anew at each call


class State:
    """Holds the folder, and loads its model. Its methods are safe from any thread.

    Every change is stored first, and then shown to the stream in one step, as a new ``view``.
    """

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
        """Let go of the folder."""
        with self._turn:
            self._resources.close()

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

    def _keep_sums(self) -> None:
        """This reads the new lessons again, so let go of their rows first."""
        if self._learner and self._uncounted >= checkpoint.WORTH_KEEPING:
            with suppress(MemoryError, FieldelmError):
                file = self._file(self.view.models[0], self.view.records)
                self._sums_of(file, self._learner.features, self.view.entries, self._store.lessons)

    def _relearn(self, records: Records, entries: list[LessonEntry], more: Lessons) -> None:
        """Solve afresh, before anything is stored, so that a failure changes nothing."""
        read, learner = self._reader(entries, more), None
        if self.view.model:
            file = self._file(self.view.models[0], records)
            features = self._learner.features if self._learner else None
            if features is None or features.new_names != records.new_names():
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

    def _file(self, stored: StoredModel, records: Records) -> ModelFile:
        return replace(unpack_model(self._store.model(stored)), records=records)

    def _sums_of(
        self, file: ModelFile, features: Features, entries: Sequence[LessonEntry], read: Reader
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
        self._use(learner, skipped)

    def _load(self, stored: StoredModel) -> Learner:
        with self.blackbox.watching(stored.id, loading=True):
            file = self._file(stored, self._store.index.records)
            entries, read = self._store.entries(), self._store.lessons
            return Learner(self._sums_of(file, Features(file), entries, read))

    def _use(self, learner: Learner | None, skipped: list[str] | None = None) -> None:
        self._skipped = self._skipped if skipped is None else skipped
        entries, records, unusable = self._store.entries(), self._store.index.records, {}
        if learner:
            waiting = records.waiting(records.labels(entries), learner.manifest.classes)
            unusable = learner.unusable | waiting
        self.view = View(
            model=learner.snapshot(records) if learner else None,
            models=self._store.index.models[len(self._skipped) :],
            entries=entries,
            records=records,
            unusable=unusable,
            rolled_back=next(iter(self._skipped), self.fact(recovery.ROLLED_BACK)),
            card=recovery.card_of(self._store),
        )
        self._learner = learner
