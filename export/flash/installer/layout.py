"""Where things are on a Pi and in a payload. The units and scripts name the same places."""

import json
from dataclasses import dataclass
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import Any

ACCOUNT = "fieldelm"  # the service's user, and the group that shares the state
DEVICE_GROUPS = "dialout", "gpio", "i2c", "spi"  # through which the service reaches the hardware
UNIT = "fieldelm.service"
SETUP_UNIT = "fieldelm-setup.service"

RUNTIMES = Path("/opt/fieldelm")
CURRENT = RUNTIMES / "current"
COMMAND = Path("/usr/local/bin/fieldelm")  # on the PATH of an ssh command too
CONFIG = Path("/etc/fieldelm/config.toml")
STATE = Path("/var/lib/fieldelm")
UNITS = Path("/etc/systemd/system")

BOOT = PurePosixPath("/boot/firmware")
PAYLOAD_FOLDER = "fieldelm-setup"
BACKUP_FOLDER, MODEL_NAME = "backup", "model.felm"
PLAN_NAME = "plan.json"
RESULT_NAME = "fieldelm-result.txt"

# How the last message in the result file begins.
SUCCESS = "OK: "
FAILURE = "FAILED: "


@dataclass(frozen=True)
class Plan:
    """What the host asks of the installer. Both are the same release, as they travel together."""

    wheels: dict[str, list[str]]  # by Python version; all files go by their path in the payload
    config_files: list[str]
    hashes: dict[str, str]
    tuned: dict[str, Any]
    adds_actions: bool  # to those that the Pi has, where a file's would replace them
    uart: bool
    i2c: bool


def read_plan(payload: Path) -> Plan:
    """Read the plan that came with a payload."""
    return Plan(**json.loads((payload / PLAN_NAME).read_bytes()))


def packaged(name: str) -> bytes:
    """A unit or script, with Unix line ends even from a checkout on Windows."""
    return (resources.files("export.flash") / "files" / name).read_text("utf-8").encode()
