"""Builds a runtime in a virtual environment of its own, beside the one in use."""

import hashlib
import shutil
import sys
from pathlib import Path

from edge.progress import Progress
from export.flash.installer.layout import CONFIG, CURRENT, RUNTIMES, Plan
from export.flash.installer.system import attempt, run
from firmware_bridge.errors import FieldelmError

UNPACKED_RATIO = 5  # an environment's size over its wheels', rounded up

# Proves that nothing is missing. It also leaves bytecode for just what the device uses, which
# the service may not write, and which pip would take minutes to compile for every file.
_IMPORT_EVERYTHING = """
import importlib, pkgutil
import fieldelm.cli, onnxruntime, rich.progress, rich.table
for name in "firmware_bridge", "edge", "fieldelm.commands":
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        importlib.import_module(module.name)
"""
_EXPLAIN_ONNXRUNTIME = """
from edge.doctor.runtime import probe_onnxruntime
finding = probe_onnxruntime()
print(finding.message if finding.status == "failed" else "")
"""
_PRINT_CONFIG = """
import pathlib, sys
from export.flash.settings import FieldelmError, updated_config
try:
    print(updated_config(*map(pathlib.Path, sys.argv[1:])), end="")
except FieldelmError as error:
    sys.exit(str(error))
"""


def checked_wheels(payload: Path, plan: Plan) -> list[Path]:
    """The wheels for this system's Python, once every file of the payload is found whole."""
    for name, expected in plan.hashes.items():
        path = payload / name
        if not path.exists() or hashlib.sha256(path.read_bytes()).hexdigest() != expected:
            raise FieldelmError(
                f"{name} is missing or damaged. Flash again, and eject a card before you pull it."
            )
    python = "{}.{}".format(*sys.version_info)
    if python not in plan.wheels:
        raise FieldelmError(
            f"This system has Python {python}, and the wheels are for "
            f"{' or '.join(plan.wheels)}. Run 'fieldelm flash USER@HOST', which asks the Pi."
        )
    return [payload / name for name in plan.wheels[python]]


def spare_runtime() -> Path:
    """Of the two places for a runtime, the one not in use. An environment cannot be moved."""
    first, second = RUNTIMES / "a", RUNTIMES / "b"
    return second if CURRENT.resolve() == first.resolve() else first


def discard_spare_runtime() -> None:
    """Delete the runtime that is not in use."""
    shutil.rmtree(spare_runtime(), ignore_errors=True)


def build_runtime(folder: Path, wheels: list[Path], progress: Progress) -> None:
    """Install the wheels in a new environment, and prove that it loads."""
    python = folder / "bin/python"
    progress("Installing the libraries", 1, 5)
    run("make a virtual environment", sys.executable, "-m", "venv", "--without-pip", folder)
    pip = next(wheel for wheel in wheels if wheel.name.startswith("pip-"))
    libraries = [wheel for wheel in wheels if wheel != pip]
    options = "--isolated", "--no-index", "--no-deps", "--no-compile", "--no-cache-dir", "--quiet"
    run("install the libraries", python, pip / "pip", "install", *options, *libraries)
    progress("Trying the runtime", 2, 5)
    try:
        run("load the runtime", python, "-c", _IMPORT_EVERYTHING)
    except FieldelmError as error:
        if cause := attempt(python, "-c", _EXPLAIN_ONNXRUNTIME).strip():
            raise FieldelmError(cause) from error
        raise


def new_config(runtime: Path, payload: Path) -> bytes:
    """The configuration file's next contents. The runtime works them out, as it has libraries."""
    python = runtime / "bin/python"
    return run("update the settings", python, "-c", _PRINT_CONFIG, CONFIG, payload).encode()
