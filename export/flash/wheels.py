"""The wheels that a Pi needs: its libraries at the locked versions, and fieldelm itself."""

import hashlib
import shutil
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import platformdirs
from packaging.markers import Environment, default_environment
from packaging.pylock import PackageWheel, Pylock, PylockSelectError
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename

from edge.progress import Progress
from firmware_bridge.board.install import run_tool
from firmware_bridge.errors import FieldelmError

PACKAGES = ("fieldelm", "export", "edge", "firmware_bridge")
_ROOT = Path(__file__).parents[2]
_OLDEST_GLIBC = 17  # the minor version that manylinux2014 stands for
_TOOL = sys.executable, "-P", "-m"  # the packaging tools are installed beside fieldelm
_PURE_WHEEL = "Wheel-Version: 1.0\nGenerator: fieldelm\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


@dataclass(frozen=True)
class Platform:
    """What decides the wheels that a Linux system can run."""

    python: tuple[int, int]
    glibc: tuple[int, int]
    machine: str = "aarch64"

    @property
    def python_version(self) -> str:
        """Such as ``3.11``."""
        return "{}.{}".format(*self.python)

    @property
    def manylinux(self) -> list[str]:
        """The names of the platforms whose wheels it runs, newest first."""
        minors = range(self.glibc[1], _OLDEST_GLIBC - 1, -1)
        names = [*(f"manylinux_2_{minor}" for minor in minors), "manylinux2014"]
        return [f"{name}_{self.machine}" for name in names]

    def tags(self) -> list[Tag]:
        """The wheel tags that fit, best first."""
        abi = "cp{}{}".format(*self.python)
        return [
            *cpython_tags(self.python, [abi], self.manylinux),
            *compatible_tags(self.python, abi, self.manylinux),
        ]

    def environment(self) -> Environment:
        """The values by which a requirement's marker is judged there."""
        return default_environment() | {
            "implementation_name": "cpython",
            "os_name": "posix",
            "platform_machine": self.machine,
            "platform_python_implementation": "CPython",
            "platform_system": "Linux",
            "python_full_version": f"{self.python_version}.0",
            "python_version": self.python_version,
            "sys_platform": "linux",
        }


BOOKWORM = Platform(python=(3, 11), glibc=(2, 36))
TRIXIE = Platform(python=(3, 13), glibc=(2, 41))


def locked_wheels(platform: Platform) -> list[PackageWheel]:
    """The wheel of every library that the device and its installer need."""
    lacking = FieldelmError(
        f"Some of fieldelm's libraries have no wheel for Python {platform.python_version} on "
        f"{platform.machine}. Use the 64-bit Raspberry Pi OS, Bookworm or Trixie."
    )
    try:
        chosen = list(_lock().select(environment=platform.environment(), tags=platform.tags()))
    except PylockSelectError as error:
        raise lacking from error
    wheels = [file for _, file in chosen if isinstance(file, PackageWheel)]
    if len(wheels) < len(chosen):
        raise lacking
    return wheels


@cache
def _lock() -> Pylock:
    """The device's part of uv.lock. A built wheel has that file here, and a checkout on top."""
    here = Path(__file__).parent
    project = here if (here / "uv.lock").exists() else _ROOT
    export = [
        *(*_TOOL, "uv", "export", "--frozen", "--offline", "--no-cache", f"--project={project}"),
        *("--format=pylock.toml", "--no-emit-project", "--no-default-groups", "--group=installer"),
    ]
    exported = run_tool(export, "read fieldelm's lock file", "Install fieldelm again.")
    return Pylock.from_dict(tomllib.loads(exported.decode()))


def fetch_wheels(platform: Platform, progress: Progress) -> dict[str, bytes]:
    """The platform's wheels by file name. Once they are cached, this needs no network."""
    folder = platformdirs.user_cache_path("fieldelm", appauthor=False, ensure_exists=True)
    wheels = locked_wheels(platform)
    if missing := [wheel for wheel in wheels if not _is_whole(wheel, folder / wheel.filename)]:
        progress(f"Downloading wheels for Python {platform.python_version}", 0, 1)
        _download(missing, platform, folder)
    return {wheel.filename: (folder / wheel.filename).read_bytes() for wheel in wheels}


def _is_whole(wheel: PackageWheel, path: Path) -> bool:
    return path.exists() and wheel.hashes["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()


def _download(wheels: list[PackageWheel], platform: Platform, folder: Path) -> None:
    """Fetch wheels with pip, so that the user's index and proxy settings apply."""
    with tempfile.TemporaryDirectory(dir=folder) as arrivals:
        requirements = Path(arrivals, "requirements.txt")
        requirements.write_text("\n".join(map(_requirement, wheels)))
        download = [
            *(*_TOOL, "pip", "download", "--no-deps", "--only-binary=:all:", "--implementation=cp"),
            *("--disable-pip-version-check", f"--python-version={platform.python_version}"),
            *(f"--platform={name}" for name in platform.manylinux),
            *("--require-hashes", f"--requirement={requirements}", f"--dest={arrivals}"),
        ]
        hint = "The first flash needs this computer online; check that, and 'pip config list'."
        run_tool(download, "download the Pi's libraries, so nothing was changed", hint)
        for wheel in wheels:
            Path(arrivals, wheel.filename).replace(folder / wheel.filename)


def _requirement(wheel: PackageWheel) -> str:
    name, version, _, _ = parse_wheel_filename(wheel.filename)
    return f"{name}=={version} --hash=sha256:{wheel.hashes['sha256']}"


def own_wheel() -> tuple[str, bytes]:
    """The file name and bytes of a wheel of the running fieldelm, which no index carries."""
    installed = metadata.distribution("fieldelm")
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        info = tree / f"fieldelm-{installed.version}.dist-info"
        info.mkdir(parents=True)
        (info / "WHEEL").write_text(_PURE_WHEEL)
        for name in ("METADATA", "entry_points.txt"):
            (info / name).write_bytes((installed.read_text(name) or "").encode())
        litter = shutil.ignore_patterns("__pycache__", ".*")
        for name in PACKAGES:
            shutil.copytree(_ROOT / name, tree / name, ignore=litter)
        pack = [*_TOOL, "wheel", "pack", str(tree), f"--dest-dir={scratch}"]
        run_tool(pack, "pack fieldelm", "Install it again.", SOURCE_DATE_EPOCH="0")  # undated
        [wheel] = Path(scratch).glob("*.whl")
        return wheel.name, wheel.read_bytes()
