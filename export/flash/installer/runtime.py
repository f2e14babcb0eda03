"""Builds a runtime in a virtual environment of its own, beside the one in use."""

import shutil
import sys
from pathlib import Path

from edge.doctor.runtime import probe_onnxruntime
from edge.progress import Progress
from export.flash.installer.layout import CURRENT, RUNTIMES
from export.flash.installer.system import run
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


def spare_runtime() -> Path:
    """Of the two places for a runtime, the one not in use. An environment cannot be moved."""
    first, second = RUNTIMES / "a", RUNTIMES / "b"
    return second if CURRENT.resolve() == first.resolve() else first


def discard_spare_runtime() -> None:
    shutil.rmtree(spare_runtime(), ignore_errors=True)


def build_runtime(folder: Path, wheels: list[Path], progress: Progress) -> None:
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
        if (finding := probe_onnxruntime(str(python))).status == "failed":
            raise FieldelmError(finding.message) from error
        raise
