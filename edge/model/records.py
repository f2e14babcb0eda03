"""The changes that were made to lessons, as records that merge by id in any order.

A lesson never changes. What a device knows follows from its lessons and its records alone, and
records are only ever added. So devices that hold the same of both agree, however each came by them.
"""

import uuid
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

VERSION = 1
MAX_RENAMES = 1000


class Labelled(Protocol):
    """A lesson, or the entry of one."""

    @property
    def id(self) -> str: ...

    @property
    def label(self) -> str: ...


class Rename(Struct, frozen=True):
    """Gives a class another name, also in the lessons that other devices have for it."""

    order: int  # above that of every record that its device knew, as no clock can be trusted
    created: str
    old: str
    new: str
    is_trained: bool  # the class came with the model, so any model's class of that name follows
    merges: bool  # the new name was a class already


class Relabel(Struct, frozen=True):
    """Gives one lesson another label."""

    order: int
    created: str
    lesson: str
    label: str
    after: tuple[str, ...]  # the renames of its label that came before it, and so do not apply


class Origin(Struct, frozen=True):
    """How a lesson or a set was given, if there is more to say than its label."""

    after: tuple[str, ...] = ()  # as in ``Relabel``
    replaces: str = ""  # a lesson or a set, which is kept and counts again if this one is undone
    set_id: str = ""


R = TypeVar("R", Rename, Relabel, Origin)
PLAIN = Origin()


class Records(Struct, frozen=True):
    """Every undo, rename and relabel, each by its id. No method changes them."""

    version: int = VERSION
    undone: frozenset[str] = frozenset()  # of lessons, sets, renames and relabels
    renames: dict[str, Rename] = {}
    relabels: dict[str, Relabel] = {}
    origins: dict[str, Origin] = {}
    # Each was a trained class's lesson when a push dropped that class: what labelled it, and how
    retired: frozenset[tuple[str, str]] = frozenset()

    def merged(self, other: "Records") -> "Records":
        """Give all that either holds. The order of the two makes no difference."""
        origins, undone = _union(self.origins, other.origins), self.undone | other.undone
        undone |= {key for key, origin in origins.items() if origin.set_id in undone}
        return Records(
            undone=undone,
            renames=_union(self.renames, other.renames),
            relabels=_union(self.relabels, other.relabels),
            origins={key: x for key, x in origins.items() if key not in undone or x.replaces},
            retired=self.retired | other.retired,
        )

    def undoing(self, ids: Collection[str]) -> "Records":
        """Add the undo of some lessons, sets or records."""
        return self.merged(Records(undone=frozenset(ids)))

    def giving(
        self, lessons: Sequence[Labelled], replaces: str | None = None, set_id: str = ""
    ) -> "Records":
        """Add what there is to say of new lessons. If they join a set, that ``replaces``."""
        origins = {x.id: Origin(self._renames_of(x.label), set_id=set_id) for x in lessons}
        if replaces:
            key = set_id or lessons[0].id
            origins[key] = replace(origins.get(key, PLAIN), replaces=replaces)
        return self.merged(Records(origins={key: x for key, x in origins.items() if x != PLAIN}))

    def renaming(self, key: str, old: str, new: str, is_trained: bool, merges: bool) -> "Records":
        """Add a rename, with the id ``key``."""
        rename = Rename(self._next_order(), now(), old, new, is_trained, merges)
        return self.merged(Records(renames={key: rename}))

    def relabelling(self, key: str, lesson_id: str, label: str) -> "Records":
        """Add a relabel, with the id ``key``."""
        relabel = Relabel(self._next_order(), now(), lesson_id, label, self._renames_of(label))
        return self.merged(Records(relabels={key: relabel}))

    def retiring(self, lessons: Sequence[Labelled], dropped: Collection[str]) -> "Records":
        """Note the lessons of trained classes that a new model has dropped."""
        sources = self._sources()
        retired = {(sources.get(key, key), label) for key, label in self.labels(lessons).items()}
        return self.merged(Records(retired=frozenset(x for x in retired if x[1] in dropped)))

    def standing(self, records: dict[str, R]) -> dict[str, R]:
        """Give the renames or relabels that were not undone, in the order in which they apply."""
        ordered = sorted(records.items(), key=lambda pair: (astuple(pair[1]), pair[0]))
        return {key: record for key, record in ordered if key not in self.undone}

    def renamed(self, trained: str) -> str:
        """Give today's name of a class that a model was trained on."""
        for rename in self.standing(self.renames).values():
            if rename.is_trained and rename.old == trained:
                trained = rename.new
        return trained

    def new_names(self) -> dict[str, str]:
        """Give today's name of every trained class that has another, in any model."""
        names = sorted({rename.old for rename in self.renames.values()})
        return {name: new for name in names if (new := self.renamed(name)) != name}

    def later_names(self) -> dict[str, str]:
        """Give what became of each name that was given up, be it by a rename or by its undo."""
        names: dict[str, str] = {}
        for key, rename in sorted(self.renames.items(), key=lambda pair: astuple(pair[1])):
            old, new = (rename.new, rename.old) if key in self.undone else (rename.old, rename.new)
            if not (key in self.undone and rename.merges):
                names = {name: new if x == old else x for name, x in names.items()} | {old: new}
        return names

    def set_of(self, lesson_id: str) -> str:
        """Give the id of the set that a lesson is in, which is empty if there is none."""
        return self.origins.get(lesson_id, PLAIN).set_id

    def renamings_of(self, labels: set[str]) -> set[str]:
        """Give every name that these labels may have had, also by renames that were undone."""
        for rename in sorted(self.renames.values(), key=astuple):
            if rename.old in labels:
                labels = labels | {rename.new}
        return labels

    def labels(self, lessons: Sequence[Labelled]) -> dict[str, str]:
        """Give today's label of each lesson that is neither undone nor replaced, by its id."""
        kept = [lesson for lesson in lessons if lesson.id not in self.undone]
        replaced, sources = self._replaced(kept), self._sources()
        renames, labels = self.standing(self.renames), {}
        for lesson in kept:
            origin = self.origins.get(lesson.id, PLAIN)
            if lesson.id in replaced or origin.set_id in replaced:
                continue
            label, after = lesson.label, origin.after
            if relabel := self.relabels.get(sources.get(lesson.id, "")):
                label, after = relabel.label, relabel.after
            for key, rename in renames.items():
                if rename.old == label and key not in after:
                    label = rename.new
            labels[lesson.id] = label
        return labels

    def waiting(self, labels: dict[str, str], trained: Collection[str]) -> dict[str, str]:
        """Give the lessons that would only bring a dropped class back, each with the reason."""
        sources = self._sources()
        wanted = {x for key, x in labels.items() if (sources.get(key, key), x) not in self.retired}
        return {
            key: f"This model has no class {label!r} any more. To give its lessons to another "
            "class, use 'fieldelm rename OLD NEW'."
            for key, label in labels.items()
            if trained and label not in trained and label not in wanted and not self.set_of(key)
        }

    def _sources(self) -> dict[str, str]:
        """By lesson, the id of the relabel that holds."""
        return {relabel.lesson: key for key, relabel in self.standing(self.relabels).items()}

    def _replaced(self, lessons: Sequence[Labelled]) -> set[str]:
        """The lessons and sets that these have replaced, also by way of one that has gone."""
        replaced = set[str]()
        for lesson in lessons:
            origin = self.origins.get(lesson.id, PLAIN)
            origin = self.origins.get(origin.set_id, origin)
            while origin.replaces and origin.replaces not in replaced:
                replaced.add(origin.replaces)
                origin = self.origins.get(origin.replaces, PLAIN)
        return replaced

    def _renames_of(self, label: str) -> tuple[str, ...]:
        return tuple(sorted(key for key, rename in self.renames.items() if rename.old == label))

    def _next_order(self) -> int:
        orders = [x.order for x in self.renames.values()]
        return 1 + max(orders + [x.order for x in self.relabels.values()], default=0)


NO_RECORDS = Records()


def new_id() -> str:
    """Make the id of a lesson, a set or a record."""
    return str(uuid.uuid4())


def now() -> str:
    """Give the time as lessons and records show it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def _union(first: dict[str, R], second: dict[str, R]) -> dict[str, R]:
    """Of two versions of one record, which only an edited file can hold, the same one wins."""
    both = first.keys() & second.keys()
    return first | second | {key: max(first[key], second[key], key=astuple) for key in both}
