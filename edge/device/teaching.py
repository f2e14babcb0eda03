"""What is checked before a lesson is accepted, and what is reported after."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from edge.arrays import Floats32
from edge.device.packs import LessonEntry
from edge.model.features import Features, Rows, refuse_faults
from edge.model.learner import Snapshot
from edge.model.lesson import Lesson
from edge.protocol.lessons import Recall, Tally, Taught
from firmware_bridge.errors import FieldelmError

# The share of a lesson's windows that may show each fault
TOLERATED = {"frozen": 0.0, "chessboard": 0.25, "clipping": 0.5}
PROBED_PER_CLASS, MOST_PROBED, PROBED_ROWS, LARGEST_PROBED = 3, 16, 50, 500_000


def check_label(label: str, classes: Sequence[str], new: bool) -> None:
    if new or label in classes:
        return
    folded = {name.casefold(): name for name in classes}
    close = difflib.get_close_matches(label.casefold(), folded, n=1)
    guess = f" Did you mean {folded[close[0]]!r}?" if close else ""
    raise FieldelmError(
        f"{label!r} is not one of the classes ({', '.join(classes)}).{guess} "
        "To add it as a new class, give --new.",
        "no_class",
    )


def check_sensors(rows: Rows) -> None:
    refuse_faults(rows.faults, TOLERATED)


def outcome(lesson: Lesson, rows: Rows, before: Snapshot, after: Snapshot) -> Taught:
    """Say whether the answers for the lesson's own windows changed."""
    old, new = _answers(rows, before), _answers(rows, after)
    return Taught(
        id=lesson.id,
        label=lesson.label,
        seconds=lesson.seconds,
        windows=len(old),
        new_class=lesson.label not in before.classes,
        changed=old != new,
        before=_tally(old, lesson.label),
        after=_tally(new, lesson.label),
        classes=list(after.classes),
        others=[],
        replaced=None,
    )


def lessons_to_probe(lessons: Sequence[LessonEntry], label: str) -> list[str]:
    """The newest short lessons of the other classes: they show this device's own conditions."""
    counts, ids = Counter[str](), []
    for entry in reversed(lessons):
        if (
            entry.label != label
            and entry.size < LARGEST_PROBED
            and counts[entry.label] < PROBED_PER_CLASS
        ):
            counts[entry.label] += 1
            ids.append(entry.id)
    return ids[:MOST_PROBED]


def effect_on_others(
    label: str, features: Features, lessons: Iterable[Lesson], before: Snapshot, after: Snapshot
) -> list[Recall]:
    """For each other class, the share of its training windows and lessons that still read as it."""
    rows: dict[str, list[Floats32]] = defaultdict(list)
    if features.probes:
        hidden, labels = features.probes
        for index, name in enumerate(features.manifest.classes):
            rows[name].append(hidden[labels == index].astype(np.float32))
    for lesson in lessons:
        with suppress(FieldelmError):
            rows[lesson.label].append(next(features.rows_of(lesson).parts())[0][:PROBED_ROWS])
    probes = {name: np.concatenate(own) for name, own in rows.items() if name != label}
    return [
        Recall(name, len(own), _recall(own, name, before), _recall(own, name, after))
        for name, own in probes.items()
        if len(own)
    ]


def _recall(hidden: Floats32, label: str, model: Snapshot) -> float:
    tops = np.argmax(hidden @ model.beta, axis=1)
    return round(float(np.mean([model.classes[top] == label for top in tops])), 4)


def _answers(rows: Rows, model: Snapshot) -> list[str]:
    tops = (np.argmax(hidden @ model.beta, axis=1) for hidden, _ in rows.parts())
    return [model.classes[top] for part in tops for top in part]


def _tally(answers: list[str], label: str) -> Tally:
    return Tally(max(dict.fromkeys(answers), key=answers.count), answers.count(label))
