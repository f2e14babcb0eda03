"""Which wheel files the lock file prescribes for a device."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import msgspec
from packaging.markers import Marker
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename

from firmware_bridge.errors import FieldelmError

OLDEST_GLIBC = 17  # the minor version that manylinux2014 stands for


@dataclass(frozen=True, order=True)
class Platform:
    """What decides the wheels that a Linux system can run."""

    python: tuple[int, int]
    glibc: tuple[int, int]
    machine: str = "aarch64"

    @property
    def python_version(self) -> str:
        return "{}.{}".format(*self.python)

    @property
    def manylinux(self) -> list[str]:
        minors = range(self.glibc[1], OLDEST_GLIBC - 1, -1)
        names = [*(f"manylinux_2_{minor}" for minor in minors), "manylinux2014"]
        return [f"{name}_{self.machine}" for name in names]

    def tags(self) -> list[Tag]:
        """The wheel tags that fit, best first."""
        abi = "cp{}{}".format(*self.python)
        return [
            *cpython_tags(self.python, [abi], self.manylinux),
            *compatible_tags(self.python, abi, self.manylinux),
        ]

    def satisfies(self, marker: str) -> bool:
        """Judge a marker for this platform. Names left out would be answered by the host."""
        full_version = f"{self.python_version}.0"
        environment = {
            "implementation_name": "cpython",
            "implementation_version": full_version,
            "os_name": "posix",
            "platform_machine": self.machine,
            "platform_python_implementation": "CPython",
            "platform_system": "Linux",
            "python_full_version": full_version,
            "python_version": self.python_version,
            "sys_platform": "linux",
        }
        return Marker(marker).evaluate(environment)


BOOKWORM = Platform(python=(3, 11), glibc=(2, 36))
TRIXIE = Platform(python=(3, 13), glibc=(2, 41))


class Wheel(msgspec.Struct, frozen=True):
    url: str
    hash: str  # "sha256:" and the digest
    size: int

    @property
    def filename(self) -> str:
        return unquote(self.url.rpartition("/")[2])

    @property
    def requirement(self) -> str:
        name, version, _, _ = parse_wheel_filename(self.filename)
        return f"{name}=={version} --hash={self.hash}"


class _Need(msgspec.Struct, frozen=True):
    name: str
    version: str | None = None  # given where the lock holds several
    marker: str | None = None
    extra: tuple[str, ...] = ()


class _Package(msgspec.Struct, frozen=True, rename="kebab"):
    name: str
    version: str
    dependencies: tuple[_Need, ...] = ()
    optional_dependencies: dict[str, tuple[_Need, ...]] = {}
    wheels: tuple[Wheel, ...] = ()


def locked_wheels(platform: Platform) -> list[Wheel]:
    """The wheels of every library that the device install needs, and of pip to install them."""
    pending = [*_package(_Need("fieldelm")).dependencies, _Need("pip")]
    packages: dict[_Need, _Package] = {}
    while pending:
        need = pending.pop()
        if need in packages or (need.marker and not platform.satisfies(need.marker)):
            continue
        package = packages[need] = _package(need)
        pending += package.dependencies
        pending += [each for extra in need.extra for each in package.optional_dependencies[extra]]
    by_name = {package.name: package for package in packages.values()}
    return [_best_wheel(by_name[name], platform) for name in sorted(by_name)]


def _best_wheel(package: _Package, platform: Platform) -> Wheel:
    offered = {
        tag: each for each in package.wheels for tag in parse_wheel_filename(each.filename)[3]
    }
    for tag in platform.tags():
        if tag in offered:
            return offered[tag]
    raise FieldelmError(
        f"{package.name} {package.version} has no wheel for Python {platform.python_version} on "
        f"{platform.machine}. Use the 64-bit Raspberry Pi OS, Bookworm or Trixie."
    )


def _package(need: _Need) -> _Package:
    return next(
        package
        for package in _packages()
        if package.name == need.name and need.version in (None, package.version)
    )


@cache
def _packages() -> list[_Package]:
    in_wheel = Path(__file__).with_name("uv.lock")
    path = in_wheel if in_wheel.exists() else Path(__file__).parents[2] / "uv.lock"
    return msgspec.convert(tomllib.loads(path.read_text("utf-8"))["package"], list[_Package])
