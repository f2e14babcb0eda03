"""Puts pulled lessons into a newly trained model, with the records that their backup has."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from edge.model.archive import read_model_file
from edge.model.file import ModelFile
from edge.model.lesson import Lesson
from edge.model.records import new_id

PULLED_MODEL = "model.felm"


def backups_in(data: Iterable[Path]) -> list[ModelFile]:
    """Read the pulled models that lie beside the ``lessons`` folders among some training data."""
    folders = {x for path in map(Path.resolve, data) for x in (path, *path.parents[:2])}
    folders |= {folder / "lessons" for folder in folders}
    paths = (x.with_name(PULLED_MODEL) for x in folders if x.name == "lessons" and x.is_dir())
    return [read_model_file(path) for path in sorted(paths) if path.is_file()]


def carrying(file: ModelFile, taught: Sequence[Lesson], backups: Sequence[ModelFile]) -> ModelFile:
    """Give a model these lessons. One whose label was corrected in its backup is relabelled."""
    records, given, pulled_as = file.records, dict[str, Lesson](), set[tuple[str, str]]()
    for backup in backups:
        records = records.merged(backup.records)
        given |= {lesson.id: lesson for lesson in backup.lessons}
        pulled_as |= backup.records.labels(backup.lessons).items()
    for lesson in taught:
        if lesson.id in given and (lesson.id, lesson.label) not in pulled_as:
            records = records.relabelling(new_id(), lesson.id, lesson.label)
    lessons = [given.get(lesson.id, lesson) for lesson in taught]
    if trained := set(map(records.renamed, file.manifest.classes)):
        earlier = {records.renamed(name) for x in backups for name in x.manifest.classes}
        records = records.retiring(lessons, earlier - trained)
    return file.with_lessons(lessons, records)
