"""The files that travel to a Pi, on its card or over SSH."""

import hashlib
from collections.abc import Sequence

from edge.progress import Progress
from export.flash.contents import Contents
from export.flash.downloads import fetch_wheels
from export.flash.installer.layout import packaged
from export.flash.installer.plan import CONFIG_NAME, PLAN_NAME, Plan
from export.flash.installer.settings import Settings, settings_text
from export.flash.lock import Platform, locked_wheels
from export.flash.own_wheel import own_wheel
from export.fleet.keys import public_key

_SPARE_BYTES = 3_000_000  # fieldelm's own wheel, the small files, and partly filled clusters


def payload_size(contents: Contents, platforms: Sequence[Platform]) -> int:
    """An upper bound in bytes, known before anything is downloaded."""
    wheels = {wheel for platform in platforms for wheel in locked_wheels(platform)}
    sizes = [*(wheel.size for wheel in wheels), *map(len, contents.models.values())]
    return sum(sizes) + _SPARE_BYTES


def gather_payload(
    contents: Contents, platforms: Sequence[Platform], progress: Progress
) -> dict[str, bytes]:
    """Files by relative path. The plan comes last, so a payload that has one is whole."""
    own_name, own_data = own_wheel()
    files = {f"wheels/{own_name}": own_data, **contents.models, **contents.config_files}
    wheels = {}
    for platform in platforms:
        found = {f"wheels/{name}": data for name, data in fetch_wheels(platform, progress).items()}
        wheels[platform.python_version] = [f"wheels/{own_name}", *found]
        files |= found
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    plan = Plan(wheels, list(contents.models), list(contents.config_files), hashes, contents.uart)
    return {
        **files,
        "install.sh": packaged("install.sh"),
        CONFIG_NAME: settings_text(_with_fleet_key(contents.settings)).encode(),
        PLAN_NAME: plan.to_json(),
    }


def _with_fleet_key(settings: Settings) -> Settings:
    """Only with a broker: a plain upgrade from another computer must not change whom it trusts."""
    return settings | {"fleet_key": public_key()} if settings.get("mqtt") else settings
