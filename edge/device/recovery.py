"""What a device holds against a model, and what it tells its owner about its card."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from edge.device.blackbox import LastRun
from edge.device.folder import StoreError, read_only_error
from edge.device.store import Store
from edge.model.file import ModelFile
from edge.protocol.lessons import CardHealth
from firmware_bridge.errors import ModelRefusedError

if TYPE_CHECKING:  # doctor must run where onnxruntime does not
    from edge.model.features import Features
    from edge.model.learner import Snapshot

ROLLED_BACK, SUSPECT = "rolled_back", "suspect"
MEMORY_FOR_MODEL = 32  # a push needs a machine with this many times the model's size
LOST_NAMED = 20


def card_of(store: Store) -> CardHealth:
    """Report on the health of the storage."""
    lost, warnings = store.index.lost, []
    if not store.is_writable:
        warnings.append(str(read_only_error(store.folder)))
    if store.index.repairs:
        warnings.append(
            "Stored files were damaged, and the device has repaired what it could. The card may "
            "be failing: pull the lessons, and replace the card."
        )
    if lost:
        names = [f"{key[:8]} ({label})" for key, label in lost.items()]
        more = ", and more: see 'fieldelm status --json'" if len(lost) > LOST_NAMED else ""
        warnings.append(
            f"These lessons were lost: {', '.join(names[:LOST_NAMED])}{more}. Push an earlier "
            "pull's model.felm to bring them back."
        )
    named = [{"id": key, "label": label} for key, label in lost.items()]
    return CardHealth(not store.is_writable, store.index.repairs, named, " ".join(warnings) or None)


def judge(store: Store, run: LastRun | None) -> None:
    """Ban the model that ran at a fatal signal, or at two kills in a row, as one may be chance."""
    ids = [stored.id for stored in store.index.models]
    if run is None or run.model_id not in ids:
        return
    with suppress(StoreError):
        if run.doing == "done":
            store.set_fact(SUSPECT, None)
        elif run.signal:
            ban(store, run.model_id, f"It killed the process ({run.signal}).")
        elif run.doing == "run" and len(set(ids)) > 1:
            if store.index.facts.get(SUSPECT) != run.model_id:
                store.set_fact(SUSPECT, run.model_id)
                return
            reason = "The process was killed twice in a row while it ran; it may need more memory."
            ban(store, run.model_id, reason)


def ban(store: Store, model_id: str, reason: str) -> None:
    """Drop a model, and refuse it until it is pushed with force."""
    index = store.index
    store.change(
        models=[stored for stored in index.models if stored.id != model_id],
        failures=index.failures | {model_id: reason},
        facts=index.facts | {ROLLED_BACK: f"Model {model_id} was rolled back: {reason}"},
    )


def pardon(store: Store, model_id: str) -> dict[str, Any]:
    """The index's fields once this model has been pushed."""
    index = store.index
    return {
        "failures": {key: why for key, why in index.failures.items() if key != model_id},
        "facts": {key: x for key, x in index.facts.items() if key not in (ROLLED_BACK, SUSPECT)},
    }


def check_faults_stay(active: "Snapshot | None", pushed: "Features") -> None:
    """Refuse a model that takes a watcher's fault for normal, unless its trainer said so."""
    watched = active.manifest.anomaly if active else None
    anomaly, declared = pushed.manifest.anomaly, pushed.manifest.training.get("declared_normal", ())
    if not (active and watched and watched.watches and anomaly):
        return
    if not (active.normal and active.normal.can_score):  # a starter that only tells classes apart
        return
    allowed = [pushed.new_names.get(name, name) for name in declared]
    for label in active.classes:
        if anomaly.includes(label) and not watched.includes(label) and label not in allowed:
            raise ModelRefusedError(
                f"{label!r} is a fault on this device, and the new model takes it for normal. "
                f"Train again with --fault {label}, or with --normal {label} if it is no fault."
            )


def check_welcome(store: Store, file: ModelFile) -> None:
    """Refuse a model that failed here before, or that this machine is too small for."""
    if reason := store.index.failures.get(file.id):
        raise ModelRefusedError(
            f"Model {file.id} failed on this device before. The reason was: {reason} Train "
            "another (a new --seed is enough), or push with --force to try it again."
        )
    size = sum(map(len, file.members.values()))
    if os.name == "posix":
        most = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / MEMORY_FOR_MODEL
        if size > most:
            raise ModelRefusedError(
                f"The model takes {size / 1e6:.0f} MB, and this device has the memory for "
                f"{most / 1e6:.0f}. Train with fewer hidden units, or push with --force."
            )
