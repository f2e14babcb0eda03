"""Whether onnxruntime can run here. The Pi's installer uses this too, so it imports no library."""

import os
import shlex
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from edge.protocol.delivery import Finding

_FLASHED = "/opt/fieldelm"
_TIMEOUT_S = 120
_PROBE = "import onnxruntime; print(onnxruntime.__version__)"


def probe_onnxruntime(python: str = sys.executable) -> Finding:
    """Import it in a child process: an illegal instruction cannot be caught where it happens."""
    try:
        probe = subprocess.run(
            [python, "-P", "-c", _PROBE],
            env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return _failure(f"did not load in {_TIMEOUT_S} s. Check the free memory and the disk.")
    if probe.returncode == 0:
        return Finding("onnxruntime", "ok", f"Version {probe.stdout.strip()} loads.")
    return _failure(f"{_cause(probe)} Install it again.", _reinstall(python))


def _cause(probe: subprocess.CompletedProcess[str]) -> str:
    if probe.returncode == -signal.SIGILL:
        return (
            "dies with an illegal instruction (SIGILL): this build needs a newer processor, "
            "as 1.21.0 does on a Pi 4."
        )
    if probe.returncode < 0:
        return f"dies as it loads ({signal.strsignal(-probe.returncode)})."
    last_line = probe.stderr.strip().rpartition("\n")[2]
    return f"does not load ({last_line or f'exit code {probe.returncode}'})."


def _reinstall(python: str) -> str:
    """Neither a flashed Pi's environment nor one that uv made has pip."""
    if Path(python).is_relative_to(_FLASHED):
        return "fieldelm flash USER@HOST  # on your computer, with this Pi's user and name"
    wanted = "install", "--upgrade", "onnxruntime!=1.21.0"
    if find_spec("pip"):
        return shlex.join([python, "-m", "pip", *wanted])
    return shlex.join(["uv", "pip", *wanted, "--python", python])


def _failure(what: str, *commands: str) -> Finding:
    return Finding("onnxruntime", "failed", f"onnxruntime {what}", commands)
