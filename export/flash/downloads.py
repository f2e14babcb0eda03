"""Fetches locked wheels with pip, so that its index and proxy settings apply, and keeps them."""

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

from edge.progress import Progress
from export.flash.lock import Platform, Wheel, locked_wheels
from firmware_bridge.errors import FieldelmError


def fetch_wheels(platform: Platform, progress: Progress) -> dict[str, bytes]:
    """The platform's wheels by file name. Once they are cached, this needs no network."""
    cache = platformdirs.user_cache_path("fieldelm", appauthor=False, ensure_exists=True)
    wheels = locked_wheels(platform)
    missing = [wheel for wheel in wheels if not _is_cached(wheel, cache)]
    if missing:
        with tempfile.TemporaryDirectory(dir=cache) as arrivals:
            _download(missing, platform, Path(arrivals), progress)
            for wheel in missing:
                Path(arrivals, wheel.filename).replace(cache / wheel.filename)
    return {wheel.filename: (cache / wheel.filename).read_bytes() for wheel in wheels}


def _is_cached(wheel: Wheel, cache: Path) -> bool:
    path = cache / wheel.filename
    return path.exists() and wheel.hash == f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"


def _download(wheels: list[Wheel], platform: Platform, folder: Path, progress: Progress) -> None:
    requirements = folder / "requirements.txt"
    requirements.write_text("\n".join(wheel.requirement for wheel in wheels))
    stage = f"Downloading wheels for Python {platform.python_version}"
    progress(stage, 0, len(wheels))
    with subprocess.Popen(
        _pip_download(requirements, platform, folder),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as pip:
        lines: list[str] = []
        for line in pip.stdout or ():
            progress(stage, sum(each.startswith("Collecting") for each in lines), len(wheels))
            lines.append(line)
    if pip.returncode:
        raise FieldelmError(
            "pip could not download the Pi's libraries, so nothing was changed. The first flash "
            "needs this computer online; check its connection and 'pip config list'. pip said:\n"
            + "".join(lines[-4:]).rstrip()
        )


def _pip_download(requirements: Path, platform: Platform, folder: Path) -> list[str]:
    return [
        *(sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"),
        *("--disable-pip-version-check", "--progress-bar=off", "--implementation=cp"),
        f"--python-version={platform.python_version}",
        *(f"--platform={name}" for name in platform.manylinux),
        *("--require-hashes", f"--requirement={requirements}", f"--dest={folder}"),
    ]
