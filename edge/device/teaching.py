"""What a lesson changed for its teacher.

Any lesson fits its own samples, even a wrong one. So it is judged by what the model made of them
before, and by what it did to windows that were known already.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from edge.arrays import Floats32
from edge.device.view import StandingLesson, check_class
from edge.engine.verdict import Verdict, judge
from edge.model.features import Features, Rows
from edge.model.learner import Snapshot
from edge.model.lesson import Lesson
from edge.protocol.lessons import Recall, Tally, Taught
from firmware_bridge.errors import FieldelmError

PROBED_PER_CLASS, MOST_PROBED, PROBED_ROWS, LARGEST_PROBED = 3, 16, 50, 500_000
JUDGED_WINDOWS = 32
ALARMING_SHARE = 0.1  # of the windows: a knock that repeats is over the limit in few of them
NOTABLE_DROP = 0.02


def check_label(label: str, classes: Sequence[str], new: bool) -> None:
    """Refuse a label that is no class, unless a new one was asked for."""
    if not new:
        check_class(label, classes, "To add it as a new class, give --new.")


def outcome(
    lesson: Lesson,
    rows: Rows,
    before: Snapshot,
    after: Snapshot,
    known: dict[str, Floats32],
    alarm_sensitivity: float,
) -> Taught:
    """Say what a lesson changed. ``known`` is as ``known_windows`` gives it."""
    label, cut = lesson.label, rows.sample(JUDGED_WINDOWS)
    hidden = after.graph.hidden(cut.inputs)
    levels = after.normal.levels(cut.inputs) if after.normal else None
    then = judge(before, hidden, levels, alarm_sensitivity) if before.classes else []
    recognised = Counter(x.label for x in then if _is_recognised(x, before))
    recognised_as_own = recognised.pop(label, 0)
    old, new = (_answers(model, (x for x, _ in rows.parts())) for model in (before, after))
    recalls = {name: _recall(name, own, before, after) for name, own in known.items()}
    return Taught(
        id=lesson.id,
        label=label,
        seconds=lesson.seconds,
        windows=len(new),
        new_class=label not in before.classes,
        changed=old != new,
        before=_tally(old, label),
        after=_tally(new, label),
        was_unknown=sum(x.is_unknown for x in then) >= len(then) / 2,
        alarmed=_alarms(then),
        alarms=_alarms(judge(after, hidden, levels, alarm_sensitivity)),
        resembled=list(recognised) if recognised.total() > len(hidden) / 2 else [],
        new_conditions=label in before.classes and recognised_as_own <= len(hidden) / 2,
        classes=list(after.classes),
        own=recalls.pop(label, None),
        others=list(recalls.values()),
    )


def lessons_to_probe(lessons: Sequence[StandingLesson]) -> list[str]:
    """Choose the newest short lessons of each class: they show this device's own conditions."""
    counts, ids = Counter[str](), []
    for lesson in reversed(lessons):
        if lesson.size < LARGEST_PROBED and counts[lesson.label] < PROBED_PER_CLASS:
            counts[lesson.label] += 1
            ids.append(lesson.id)
    return ids[:MOST_PROBED]


def known_windows(features: Features, lessons: Iterable[Lesson]) -> dict[str, Floats32]:
    """Give the hidden rows of some training windows and of these lessons, by class."""
    rows: dict[str, list[Floats32]] = defaultdict(list)
    if features.probes:
        hidden, labels = features.probes
        for index, name in enumerate(features.names.values()):
            rows[name].append(hidden[labels == index].astype(np.float32))
    for lesson in lessons:
        with suppress(FieldelmError):
            hidden_rows, _ = next(features.rows_of(lesson).parts())
            rows[lesson.label].append(hidden_rows[:PROBED_ROWS])
    return {name: np.concatenate(own) for name, own in rows.items() if any(map(len, own))}


def _recall(label: str, hidden: Floats32, before: Snapshot, after: Snapshot) -> Recall:
    old, new = (round(_answers(x, [hidden]).count(label) / len(hidden), 4) for x in (before, after))
    return Recall(label, len(hidden), old, new, harmed=old - new >= NOTABLE_DROP)


def _is_recognised(verdict: Verdict, model: Snapshot) -> bool:
    """A fault is expected to be over the limit, and a normal class is not."""
    is_normal = model.normal is not None and model.normal.spec.includes(verdict.label)
    return not (verdict.is_unknown or (verdict.is_over and is_normal))


def _alarms(verdicts: list[Verdict]) -> bool:
    """One window among others may be over the limit by chance, and raises no alarm."""
    over = sum(x.is_over for x in verdicts)
    return over > ALARMING_SHARE * len(verdicts) and over >= min(2, len(verdicts))


def _answers(model: Snapshot, parts: Iterable[Floats32]) -> list[str]:
    if not model.classes:
        return []
    return [model.classes[top] for rows in parts for top in (rows @ model.beta).argmax(axis=1)]


def _tally(answers: list[str], label: str) -> Tally:
    return Tally(max(dict.fromkeys(answers), key=answers.count, default=""), answers.count(label))
