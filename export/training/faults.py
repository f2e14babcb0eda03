"""Decides which classes are faults, which are recognised and still alarm. The rest are normal."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edge.model.archive import read_model_file
from edge.model.carrying import backups_in
from edge.model.file import ModelFile
from edge.model.manifest import NORMAL
from export.fitting.corpus import some_of
from export.fitting.settings import Settings
from firmware_bridge.errors import FieldelmError, UsageError

# The first word of a label
HEALTHY_WORDS = {"healthy", "normal", "ok"}
RESTING_WORDS = {"off", "idle", "stopped", "still", "standby", "rest"}


def with_earlier_models(
    settings: Settings, data: Sequence[Path], out: Path | None = None
) -> Settings:
    """Add the models that were pulled with some of the data, and the one at ``out``."""
    replaced = None
    with suppress(OSError, FieldelmError):
        replaced = read_model_file(out) if out else None
    return replace(settings, backups=tuple(backups_in(data)), replaced=replaced)


def with_faults(
    settings: Settings, classes: Sequence[str], taught: Sequence[str] = ()
) -> tuple[Settings, list[str]]:
    """The settings with every fault named, and a note on those that the user did not name.

    The ``taught`` labels are those that only lessons have. They too stay what they were.
    """
    declared = {*settings.normal, *settings.background}
    if both := sorted(declared & set(settings.faults)):
        raise UsageError(f"{both[0]!r} cannot be a fault, and normal or background too. Choose.")
    earlier = [*settings.backups, *filter(None, [settings.replaced])]
    reasons = {
        label: reason
        for label in (*classes, *(taught if settings.background else ()))
        if label not in declared | set(settings.faults)
        if (reason := _reason(label, classes, earlier))
    }
    faults = tuple(label for label in (*classes, *taught) if label in (*settings.faults, *reasons))
    if set(faults) >= set(classes):
        raise UsageError(
            f"Every class is a fault ({some_of(faults)}), so nothing is normal. Add recordings of "
            "normal running, or name a class with --normal."
        )
    notes = [
        f"{some_of([repr(label) for label in reasons if reasons[label] == reason], 8)} will alarm "
        f"as a fault, {reason}. If that is wrong, give --normal LABEL."
        for reason in dict.fromkeys(reasons.values())
    ]
    specs = [(file.manifest.anomaly, file.records.renamed) for file in earlier]
    were_normal = {renamed(x) for spec, renamed in specs if spec for x in spec.normal}
    kept = (
        x for x in taught if x in declared | were_normal and x not in (*faults, *settings.normal)
    )
    return replace(settings, faults=faults, normal=(*settings.normal, *kept)), notes


def _reason(label: str, classes: Sequence[str], earlier: Sequence[ModelFile]) -> str | None:
    """Why a class is a fault, if it is one."""
    for file in earlier:
        spec, renamed = file.manifest.anomaly, file.records.renamed
        taught = set(file.records.labels(file.lessons).values())
        if not spec or not (file.manifest.classes or taught & {NORMAL, *spec.normal}):
            continue  # it knew nothing that was normal, and so raised no alarms
        normal = {*map(renamed, spec.normal), NORMAL, *(taught if spec.has_no_faults else ())}
        if renamed(label) in normal:
            return None
        if renamed(label) in {*map(renamed, file.manifest.classes), *taught}:
            return f"as it did in model {file.id}"
        if spec.watches and not normal.isdisjoint(map(renamed, classes)):
            return f"as model {file.id} watched for anything but {some_of(spec.normal)}"
    healthy = [name for name in classes if _first_word(name) in HEALTHY_WORDS]
    if healthy and _first_word(label) not in HEALTHY_WORDS | RESTING_WORDS:
        return f"as another class is named {healthy[0]!r}"
    return None


def _first_word(label: str) -> str:
    return re.split(r"[\W_\d]", label.casefold())[0]
