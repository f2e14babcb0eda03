"""Lets lessons shape a model's features and limits, while they stay out of its readout.

A device counts each lesson itself, so it counts once and can still be undone.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from edge.model.manifest import NORMAL
from edge.recordings import Recording
from edge.signals.long_takes import lesson_places
from export.fitting.corpus import Corpus, WindowRef, evenly
from export.fitting.settings import Settings
from firmware_bridge.errors import FieldelmError

WINDOWS_PER_LESSON, MOST_WINDOWS = 100, 5000


def as_groups(lessons: Sequence[Recording]) -> list[Recording]:
    """Each lesson as a group of its own, as each shows another moment."""
    return [replace(one, group=f"lesson {str(one.lesson_id)[:8]}") for one in lessons]


def with_lessons(
    corpus: Corpus, lessons: Sequence[Recording], settings: Settings
) -> tuple[Corpus, list[WindowRef]]:
    """The corpus with the lessons that fit it added, and the windows of those."""
    recordings, cutters, refs = list(corpus.recordings), list(corpus.cutters), []
    names = _names(corpus.classes, settings)
    for lesson in lessons:
        label = names.get(str(lesson.label), lesson.label)
        if label is None:
            continue
        with suppress(FieldelmError):  # the finished model says why it cannot learn this one
            for cutter in Corpus.of([lesson], corpus.contract, ()).cutters:
                is_state = label in (*settings.background, NORMAL)
                places = lesson_places(cutter, corpus.contract.window.hop_s, is_state)
                rows = evenly(np.arange(len(places)), WINDOWS_PER_LESSON)
                refs += [WindowRef(len(recordings), places[row]) for row in rows]
                recordings.append(replace(lesson, label=label))
                cutters.append(cutter)
    taught = sorted({str(one.label) for one in recordings} - set(corpus.classes))
    whole = Corpus(corpus.contract, (*corpus.classes, *taught), recordings, cutters)
    return whole, [refs[row] for row in evenly(np.arange(len(refs)), MOST_WINDOWS)]


def _names(trained: Sequence[str], settings: Settings) -> dict[str, str | None]:
    """The class that lessons of some labels belong to. None if they should shape nothing."""
    if not trained:
        return {}
    normal = [label for label in trained if label not in settings.faults]
    names: dict[str, str | None] = {NORMAL: normal[0] if len(normal) == 1 else None}
    for backup in settings.backups:
        renamed = backup.records.renamed
        names |= dict.fromkeys(map(renamed, backup.manifest.classes))  # unless the data has it
        names |= {renamed(label): label for label in trained}
    return names | {label: label for label in trained}
