"""Explains an import that cannot work: a missing ``host`` extra, or a user's file in the way."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from firmware_bridge.errors import FieldelmError

# For each of our packages, those that it needs whose names a user's script may well have
_NEEDED = {"export": ["export", "edge"], "edge": ["edge"]}
_HOST_LIBRARIES = {
    "tomlkit",
    "uv",
    "wheel",
    "matplotlib",
    "onnx",
    "pip",
    "scipy",
    "skl2onnx",
    "sklearn",
    "yaml",
}


class HostExtraMissingError(FieldelmError, ImportError):
    """Host work was asked of a device install."""


class ShadowedError(FieldelmError, ImportError):
    """A user's module has the name of one of fieldelm's packages."""


def check_unshadowed(package: str) -> None:
    """Raise if importing one of our packages would run a user's file instead."""
    for name in _NEEDED.get(package, ()):
        spec, ours = find_spec(name), Path(__file__).resolve().parents[1] / name
        if spec and spec.origin and Path(spec.origin).resolve().parent != ours:
            found = Path(spec.origin).parent if spec.submodule_search_locations else spec.origin
            raise ShadowedError(
                f"{found} hides fieldelm's own package {name!r}. Give it another name, such as "
                f"my_{Path(found).name}."
            )


@contextmanager
def host_libraries() -> Iterator[None]:
    """Turn a failed import of a host library into advice to install the ``host`` extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in _HOST_LIBRARIES:
            raise
        raise HostExtraMissingError(
            f"This needs the 'host' extra ({library} is not installed). "
            "In the fieldelm folder, run: pip install '.[host]'"
        ) from error
