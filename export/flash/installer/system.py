"""Running the system's programs, with failures that say what happened."""

import signal
import subprocess
from pathlib import Path

from export.flash.installer.layout import ACCOUNT
from firmware_bridge.errors import FieldelmError, ModelRefusedError

TIMEOUT_S = 1800
_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def run(purpose: str, *command: str | Path, as_service: bool = False) -> str:
    """The command's output. ``purpose`` completes the sentence "Could not ..."."""
    account = ACCOUNT if as_service else None
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=_ENVIRONMENT,
            timeout=TIMEOUT_S,
            user=account,
            group=account,
            extra_groups=[] if as_service else None,
            umask=0o007 if as_service else 0o022,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FieldelmError(f"Could not {purpose}: {error}") from error
    if done.returncode:
        refused = as_service and done.returncode == ModelRefusedError.exit_code
        kind = ModelRefusedError if refused else FieldelmError
        raise kind(f"Could not {purpose}: {_cause(done)}")
    return done.stdout


def attempt(*command: str | Path) -> str:
    """The output of a command whose failure changes nothing, or no text."""
    try:
        return run("", *command)
    except FieldelmError:
        return ""


def _cause(done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode < 0:
        return f"the process was killed ({signal.strsignal(-done.returncode)})."
    lines = (done.stderr or done.stdout).strip().splitlines()[-4:]
    return "\n".join(lines).removeprefix("Error: ") or f"exit code {done.returncode}."


def check_room(place: str, needed_bytes: int, free_bytes: int) -> None:
    if free_bytes < needed_bytes:
        raise FieldelmError(
            f"Too little space on {place}: {needed_bytes / 1e6:,.0f} MB are needed and "
            f"{free_bytes / 1e6:,.0f} MB are free. Remove files that you put there."
        )
