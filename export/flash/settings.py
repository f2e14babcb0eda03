"""The service's configuration file, as a flash changes it. The Pi's new runtime runs this."""

from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from edge.tuning import Tuning
from export.flash.installer.layout import CONFIG, read_plan
from firmware_bridge.errors import FieldelmError

Settings = dict[str, Any]  # by the keys of the configuration file

_HEADER = """\
# Settings of the fieldelm service. After a change, run: sudo systemctl restart fieldelm
# With no sensors named, the service finds them. To name one:
#   sensors = ["accel=/dev/ttyUSB0,baud=115200,rate=100,unit=g"]
"""


def updated_config(installed: Path, payload: Path) -> str:
    """The installed file, comments and all, with the payload's settings on top.

    A key or table that is given replaces the old one, and an empty one removes it. The options
    for tuning and actions change only the labels and actions that they name.
    """
    given = tomlkit.loads((payload / CONFIG.name).read_text("utf-8")).unwrap()
    try:
        config = tomlkit.loads(installed.read_text("utf-8-sig") if installed.exists() else _HEADER)
        plan = read_plan(payload)
        if plan.adds_actions:
            actions = config.unwrap().get("actions", {}) | given["actions"]
            given["actions"] = {name: action for name, action in actions.items() if action}
        if plan.tuned:
            tuning = msgspec.convert((config.unwrap() | given).get("tuning", {}), Tuning)
            given["tuning"] = msgspec.to_builtins(tuning.updated(plan.tuned))
    except ValueError as error:
        raise FieldelmError(f"{installed} is invalid: {error}. Mend or delete it.") from error
    for key, value in given.items():
        if value in ("", [], {}):
            config.pop(key, None)
        elif config.unwrap().get(key) != value:
            config[key] = value
    return tomlkit.dumps(config)
