"""What a device knows at one moment, and the records by which its owner changes that."""

import difflib
import hashlib
import uuid
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from edge.device.packs import LessonEntry
from edge.device.store import StoredModel
from edge.model.learner import Snapshot
from edge.model.manifest import NORMAL
from edge.model.records import MAX_RENAMES, Labelled, Records, new_id
from edge.protocol.lessons import CardHealth, ListedChange, ListedLesson, Undoable
from firmware_bridge.errors import FieldelmError


class StandingLesson(NamedTuple):
    """A lesson without its samples, under today's label."""

    id: str
    label: str
    created: str
    seconds: float
    size: int
    set_id: str  # empty if it is in no set


@dataclass(frozen=True)
class View:
    """The device at one moment, readable from any thread without waiting."""

    model: Snapshot | None
    models: Sequence[StoredModel]  # the active one, and then where rollback leads
    entries: Sequence[LessonEntry]  # every stored lesson, as it was given
    records: Records
    unusable: dict[str, str]  # lesson id -> why the active model does not learn it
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

    @cached_property
    def lessons(self) -> list[StandingLesson]:
        """The lessons that are in force, oldest first."""
        labels = self.records.labels(self.entries)
        return [self._standing(x, labels[x.id]) for x in self.entries if x.id in labels]

    @cached_property
    def knowledge(self) -> str:
        """A digest that is equal on devices that have one model and were taught the same."""
        facts = [(x.id, x.label, x.id in self.unusable) for x in self.lessons]
        text = repr((self.records.new_names(), sorted(facts)))
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    def listed(self) -> list[ListedLesson]:
        """List the lessons in force, with each set as one."""
        return self._listed(self.lessons)

    def replaced(self) -> list[ListedLesson]:
        """List the lessons and sets that are kept in case their replacement is undone."""
        in_force = {lesson.id for lesson in self.lessons}
        return self._listed(
            self._standing(x, x.label) for x in self.entries if x.id not in in_force
        )

    def changes(self) -> list[ListedChange]:
        """List the renames, and then the relabels, that can be undone."""
        records, stored = self.records, {entry.id for entry in self.entries}
        changes = [
            ListedChange(key, x.created, x.old, x.new)
            for key, x in records.standing(records.renames).items()
        ]
        for key, x in records.standing(records.relabels).items():
            if x.lesson in stored:
                changes.append(ListedChange(key, x.created, None, x.label, x.lesson))
        return changes

    def find(self, prefix: str) -> tuple[str, Undoable, str]:
        """Give the id, the kind and the label of whatever can be undone by this start of an id."""
        current: list[tuple[str, Undoable, str]] = [
            *((x.id, "set" if x.members else "lesson", x.label) for x in self.listed()),
            *((x.id, "relabel" if x.lesson else "rename", x.new) for x in self.changes()),
        ]
        others: list[tuple[str, Undoable, str]] = [
            *((x.id, "set" if x.members else "lesson", x.label) for x in self.replaced()),
            *((x["id"], "lesson", x["label"]) for x in self.card.lost),
        ]
        wanted = prefix.strip().lower()
        for candidates in (current, others):  # the answers to one clip share their first digits
            found = [x for x in candidates if wanted and x[0].startswith(wanted)]
            if len(found) > 1:
                raise FieldelmError(f"{len(found)} ids start with {prefix!r}. Type more of it.")
            if found:
                return found[0]
        raise FieldelmError(
            f"No lesson's id starts with {prefix!r}. See 'fieldelm lessons'.", "no_lesson"
        )

    def undoing(self, key: str) -> Records:
        """Give the records with an undo. Lessons taught under a name that is undone go back too."""
        records, rename = self.records.undoing([key]), self.records.renames.get(key)
        if rename and not rename.merges and rename.new in records.labels(self.entries).values():
            return _bounded(records.renaming(new_id(), rename.new, rename.old, False, merges=True))
        return records

    def renaming(self, key: str, old: str, new: str) -> Records:
        """Give the records with a rename, or raise the reason why it cannot be made."""
        names = list(dict.fromkeys(self.classes + [lesson.label for lesson in self.lessons]))
        check_class(old, names, "See 'fieldelm status'.")
        manifest = self.model.manifest if self.model else None
        named_normal = manifest.anomaly.normal if manifest and manifest.anomaly else ()
        is_trained = manifest is not None and old in (*manifest.classes, *named_normal)
        normal, in_sets = (*named_normal, NORMAL), {x.label for x in self.lessons if x.set_id}
        if old == new:
            raise FieldelmError(f"The class is called {new!r} already.")
        if old in in_sets or (old == NORMAL and not is_trained and new not in normal):
            raise FieldelmError(f"{old!r} is the name by which every model knows what is normal.")
        if is_trained and new in (*names, NORMAL) and (old in normal) != (new in normal):
            raise FieldelmError(
                f"{old!r} was trained as {'normal' if old in normal else 'a fault'}, and {new!r} "
                "is not. Rename the taught one of the two, or merge the recordings and retrain."
            )
        return _bounded(self.records.renaming(key, old, new, is_trained, merges=new in names))

    def merging(self, other: Records, lessons: Iterable[Labelled]) -> Records:
        """Give the records with a file's. A lesson there with a label it never had is corrected."""
        records = _bounded(self.records.merged(other))
        given = {entry.id: entry.label for entry in self.entries}
        past = {(x.lesson, x.label) for x in records.relabels.values()} | given.items()
        for lesson in lessons:
            if lesson.id in given and (lesson.id, lesson.label) not in past:
                had = {label for key, label in past if key == lesson.id}
                if lesson.label not in records.renamings_of(had):
                    key = str(uuid.uuid5(uuid.UUID(lesson.id), lesson.label))  # on any device
                    records = records.relabelling(key, lesson.id, lesson.label)
        return records

    def _standing(self, entry: LessonEntry, label: str) -> StandingLesson:
        set_id = self.records.set_of(entry.id)
        return StandingLesson(entry.id, label, entry.created, entry.seconds, entry.size, set_id)

    def _listed(self, lessons: Iterable[StandingLesson]) -> list[ListedLesson]:
        groups: dict[str, list[StandingLesson]] = {}
        for lesson in lessons:
            groups.setdefault(lesson.set_id or lesson.id, []).append(lesson)
        return [
            ListedLesson(
                id=key,
                label=group[0].label,
                seconds=round(sum(x.seconds for x in group), 3),
                created=group[0].created,
                unusable=next((self.unusable[x.id] for x in group if x.id in self.unusable), None),
                members=len(group) if group[0].set_id else 0,
            )
            for key, group in groups.items()
        ]


def _bounded(records: Records) -> Records:
    """A model file carries no more renames than this, and a backup must hold them all."""
    if len(records.renames) > MAX_RENAMES:
        raise FieldelmError(f"A device keeps at most {MAX_RENAMES:,} renames.")
    return records


def check_class(label: str, classes: Collection[str], advice: str) -> None:
    """Refuse a label that is not one of the classes, and suggest the nearest."""
    if label in classes:
        return
    folded = {name.casefold(): name for name in classes}
    close = difflib.get_close_matches(label.casefold(), folded, n=1)
    guess = f" Did you mean {folded[close[0]]!r}?" if close else ""
    listed = ", ".join(classes) or "there are none yet"
    raise FieldelmError(
        f"{label!r} is not one of the classes ({listed}).{guess} {advice}", "no_class"
    )
