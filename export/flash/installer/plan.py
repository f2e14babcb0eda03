"""What the host asks of the installer. Both are the same release, as they travel together."""

import hashlib
import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from firmware_bridge.errors import FieldelmError

PLAN_NAME = "plan.json"
CONFIG_NAME = "config.toml"


@dataclass(frozen=True)
class Plan:
    """Files are named by their path within the payload."""

    wheels: dict[str, list[str]]  # by Python version
    models: list[str]
    config_files: list[str]
    hashes: dict[str, str]
    uart: bool

    def to_json(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()

    def wheels_for_this_python(self) -> list[str]:
        python = "{}.{}".format(*sys.version_info)
        if python not in self.wheels:
            raise FieldelmError(
                f"This system has Python {python}, and the wheels are for "
                f"{' or '.join(self.wheels)}. Run 'fieldelm flash USER@HOST', which asks the Pi."
            )
        return self.wheels[python]


def read_plan(payload: Path) -> Plan:
    """The plan, once every file that it names is found whole."""
    plan = Plan(**json.loads((payload / PLAN_NAME).read_bytes()))
    for name, expected in plan.hashes.items():
        path = payload / name
        if not path.exists() or hashlib.sha256(path.read_bytes()).hexdigest() != expected:
            raise FieldelmError(
                f"{name} is missing or damaged. Flash again, and eject a card before you pull it."
            )
    return plan
