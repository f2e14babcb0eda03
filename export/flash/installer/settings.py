"""The text of the service's configuration file."""

import json
import tomllib
from pathlib import Path

from firmware_bridge.errors import FieldelmError

Settings = dict[str, str | list[str]]

_HEADER = """\
# Settings of the fieldelm service. After a change, run: sudo systemctl restart fieldelm
# With no sensors named, the service finds them. To name one:
#   sensors = ["accel=/dev/ttyUSB0,baud=115200,rate=100,unit=g"]
"""


def settings_text(settings: Settings) -> str:
    # TOML spells strings and lists of them as JSON does, and the Pi has no TOML writer yet.
    lines = (
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items()
    )
    return _HEADER + "".join(lines)


def updated_settings(installed: Path, given: Path) -> str:
    """The installed settings with the given ones on top. An empty value removes its key."""
    old = _read(installed) if installed.exists() else {}
    new = {key: value for key, value in (old | _read(given)).items() if value}
    if installed.exists() and new == old:
        return installed.read_text("utf-8")  # with the user's comments
    return settings_text(new)


def _read(path: Path) -> Settings:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise FieldelmError(f"{path} is not valid TOML: {error}. Mend or delete it.") from error
