"""Things a test needs from outside the project. Without them it skips, or fails if told to."""

import os
import shutil
from pathlib import Path

import pytest


def missing(reason):
    if os.environ.get("FIELDELM_NO_SKIPS"):
        pytest.fail(f"not allowed to skip: {reason}")
    pytest.skip(reason)


def need_program(name, package):
    path = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin:/sbin")
    return path or missing(f"needs {name} (Debian package {package})")


def need_root(why):
    if os.geteuid() != 0:
        missing(f"needs root {why}")


def need_data(relative):
    """A path under the public data sets, whose folder FIELDELM_DATA names."""
    folder = os.environ.get("FIELDELM_DATA")
    if not folder or not Path(folder, relative).exists():
        missing(f"needs {relative} under the folder that FIELDELM_DATA names")
    return Path(folder, relative).resolve()
