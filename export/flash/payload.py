"""The files that travel to a Pi, on its card or over SSH, and what became of them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import tomlkit

from edge.progress import Progress
from export.flash.contents import Contents
from export.flash.installer.layout import CONFIG, PLAN_NAME, Plan, packaged
from export.flash.wheels import Platform, fetch_wheels, locked_wheels, own_wheel
from export.fleet.keys import public_key

NEEDS_64_BITS = (
    "fieldelm needs the 64-bit Raspberry Pi OS, as onnxruntime has no 32-bit build. "
    "Write 'Raspberry Pi OS Lite (64-bit)' to the card with Raspberry Pi Imager."
)
_SPARE_BYTES = 3_000_000  # fieldelm's own wheel, the small files, and partly filled clusters


@dataclass(frozen=True)
class Flashed:
    """What a flash did, or would do."""

    kind: str  # card, image or ssh
    python: list[str]  # the versions that wheels go along for
    size_bytes: int
    changes: list[str]
    notes: list[str]
    links: Sequence[str] = ()  # to the page, with its token


def payload_size(contents: Contents, platforms: Sequence[Platform]) -> int:
    """An upper bound in bytes, known before anything is downloaded."""
    sizes = {x.filename: x.size or 0 for platform in platforms for x in locked_wheels(platform)}
    return sum(sizes.values()) + sum(map(len, contents.files.values())) + _SPARE_BYTES


def gather_payload(
    contents: Contents, platforms: Sequence[Platform], progress: Progress
) -> dict[str, bytes]:
    """Files by relative path. The plan comes last, so a payload that has one is whole."""
    own_name, own_data = own_wheel()
    files = {f"wheels/{own_name}": own_data, **contents.files, **contents.config_files}
    wheels = {}
    for platform in platforms:
        found = {f"wheels/{name}": data for name, data in fetch_wheels(platform, progress).items()}
        wheels[platform.python_version] = [f"wheels/{own_name}", *found]
        files |= found
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    choices = contents.tuned, contents.adds_actions, contents.buses.uart, contents.buses.i2c
    plan = Plan(wheels, list(contents.config_files), hashes, *choices)
    settings = contents.settings
    # Only with a broker: a plain upgrade from another computer must not change whom it trusts.
    if settings.get("mqtt") and "fleet_key" not in settings:
        settings = settings | {"fleet_key": public_key()}
    return {
        **files,
        "install.sh": packaged("install.sh"),
        CONFIG.name: tomlkit.dumps(settings).encode(),
        PLAN_NAME: json.dumps(asdict(plan), indent=1).encode(),
    }
