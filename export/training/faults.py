"""Decides which classes are faults, which are recognised and still alarm. The rest are normal."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edge.model.archive import read_model_file
from edge.model.carrying import backups_in
from edge.model.file import ModelFile
from export.fitting.corpus import some_of
from export.fitting.settings import Settings
from firmware_bridge.errors import FieldelmError, UsageError

# The first word of a label
HEALTHY_WORDS = {"healthy", "normal", "ok"}
RESTING_WORDS = {"off", "idle", "stopped", "still", "standby", "rest"}


def earlier_models(data: Sequence[Path], out: Path | None = None) -> tuple[ModelFile, ...]:
    """The models that were pulled with some of the data, and then the one at ``out``."""
    found = backups_in(data)
    with suppress(OSError, FieldelmError):
        found += [read_model_file(out)] if out else []
    return tuple(found)


def with_faults(settings: Settings, classes: Sequence[str]) -> tuple[Settings, list[str]]:
    """The settings with every fault named, and a note on those that the user did not name."""
    declared = {*settings.normal, *settings.background}
    if both := sorted(declared & set(settings.faults)):
        raise UsageError(f"{both[0]!r} cannot be a fault, and normal or background too. Choose.")
    reasons = {
        label: reason
        for label in classes
        if label not in declared | set(settings.faults)
        if (reason := _reason(label, classes, settings.earlier))
    }
    faults = tuple(label for label in classes if label in settings.faults or label in reasons)
    if len(faults) == len(classes):
        raise UsageError(
            f"Every class is a fault ({some_of(faults)}), so nothing is normal. Add recordings of "
            "normal running, or name a class with --normal."
        )
    notes = [
        f"{some_of([repr(label) for label in reasons if reasons[label] == reason], 8)} will alarm "
        f"as a fault, {reason}. If that is wrong, give --normal LABEL."
        for reason in dict.fromkeys(reasons.values())
    ]
    return replace(settings, faults=faults), notes


def _reason(label: str, classes: Sequence[str], earlier: Sequence[ModelFile]) -> str | None:
    """Why a class is a fault, if it is one."""
    for file in earlier:
        spec, renamed = file.manifest.anomaly, file.records.renamed
        normal = {renamed(name) for name in spec.normal} if spec else set()
        if not spec or normal.isdisjoint(map(renamed, classes)):  # it was about something else
            continue
        if renamed(label) in normal:
            return None
        known = {*map(renamed, file.manifest.classes), *file.records.labels(file.lessons).values()}
        if renamed(label) in known:
            return f"as it did in model {file.id}"
        if spec.watches:
            return f"as model {file.id} watched for anything but {some_of(sorted(normal))}"
    healthy = [name for name in classes if _first_word(name) in HEALTHY_WORDS]
    if healthy and _first_word(label) not in HEALTHY_WORDS | RESTING_WORDS:
        return f"as another class is named {healthy[0]!r}"
    return None


def _first_word(label: str) -> str:
    return re.split(r"[\W_\d]", label.casefold())[0]
