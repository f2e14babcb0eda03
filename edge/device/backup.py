"""The settings and small facts that a backup carries, and which of them are secret."""

import secrets
from typing import Any

import msgspec

from edge.device.device import Device
from edge.protocol.lessons import DeviceFacts

IDS = "device_ids"  # its own, and those of the devices that were restored onto it
CARRIED = "clips", "fleet_release"
# Any other setting may hold a password or a token, as a URL or a program's arguments do.
OPEN_SETTINGS = {
    "version",
    "sensors",
    "listen",
    "name",
    "group",
    "fleet_key",
    "history_mb",
    "tuning",
}


def facts_of(device: Device, with_secrets: bool) -> DeviceFacts:
    """Give what a new card needs to stand in for a device, beside its lessons and history."""
    ids = device.lasting(IDS, lambda: secrets.token_hex(8))
    settings: dict[str, Any] = msgspec.json.decode(device.fact("settings") or "{}")
    if token := device.fact("page_token"):
        settings["page_token"] = token
    actions = settings.pop("actions", {})
    plain = {key: x for key, x in settings.items() if _is_open(key, x)}
    secret = {key: x for key, x in settings.items() if key not in plain}
    left_out = [*secret, *(f"actions.{name}" for name, x in actions.items() if "pin" not in x)]
    for name, action in actions.items():
        (plain if "pin" in action else secret).setdefault("actions", {})[name] = action
    return DeviceFacts(
        ids=ids.split() if device.fact(IDS) else [],  # a read-only card may have none
        facts={name: value for name in CARRIED if (value := device.fact(name))},
        settings=plain,
        secret_names=left_out,
        secrets=secret if with_secrets else None,
    )


def restore(device: Device, backed_up: DeviceFacts) -> None:
    """Let a device stand in for the one that was backed up. Its own facts stay."""
    ids = dict.fromkeys([*(device.fact(IDS) or "").split(), *backed_up.ids])
    if ids:
        device.set_fact(IDS, " ".join(ids))
    for name in CARRIED:
        if name in backed_up.facts and device.fact(name) is None:
            device.set_fact(name, backed_up.facts[name])


def _is_open(key: str, value: Any) -> bool:
    return key in OPEN_SETTINGS or (key == "mqtt" and not {"@", "?"} & set(value))
