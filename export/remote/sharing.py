"""Gives each of some devices what all of them were taught."""

from collections.abc import Mapping

from edge.model.archive import open_model, pack_model
from edge.model.lesson import Lesson
from edge.model.records import NO_RECORDS
from edge.progress import Progress, silent
from edge.protocol.base import Target
from edge.protocol.lessons import Merge, Push, Swapped
from export.remote.backup import fetch
from firmware_bridge.errors import FieldelmError


def share(
    targets: Mapping[str, Target], progress: Progress = silent
) -> dict[str, Swapped | FieldelmError]:
    """Share the lessons and records. A failure on one device stops no other.

    Each keeps its model, and one that is quite empty takes the first that is found.
    """
    results: dict[str, Swapped | FieldelmError] = {}
    empty = set[str]()
    model, records, lessons = None, NO_RECORDS, dict[str, Lesson]()
    for done, (name, target) in enumerate(targets.items()):
        progress("Fetching the lessons", done, len(targets))
        try:
            start, own = fetch(target)
            lessons = {lesson.id: lesson for lesson in own} | lessons
        except FieldelmError as error:
            results[name] = error
            continue
        if not start.held:
            empty.add(name)
        model, records = model or start.model, records.merged(start.records)
    if reached := [name for name in targets if name not in results]:
        if model is None:
            raise FieldelmError("None of these devices has a model, so there is nothing to share.")
        kept = [x for x in lessons.values() if x.id not in records.undone]
        kept.sort(key=lambda lesson: lesson.created)
        content = pack_model(open_model(model)[0].with_lessons(kept, records))
    for done, name in enumerate(reached):
        progress("Giving them out", done, len(reached))
        try:
            results[name] = targets[name].call(Push(content) if name in empty else Merge(content))
        except FieldelmError as error:
            results[name] = error
    return {name: results[name] for name in targets}
