"""Where things are on a Pi. The units and scripts under ``files`` name the same places."""

from importlib import resources
from pathlib import Path, PurePosixPath

ACCOUNT = "fieldelm"  # the service's user, and the group that shares the state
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
RESULT_NAME = "fieldelm-result.txt"

# How the installer's last message begins.
SUCCESS = "OK: "
FAILURE = "FAILED: "


def packaged(name: str) -> bytes:
    """A unit or script, with Unix line ends even from a checkout on Windows."""
    return (resources.files("export.flash") / "files" / name).read_text("utf-8").encode()
