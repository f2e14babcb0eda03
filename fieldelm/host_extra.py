"""Names the ``host`` extra when one of its libraries is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from firmware_bridge.errors import FieldelmError

_HOST_LIBRARIES = {"matplotlib", "onnx", "pip", "scipy", "skl2onnx", "sklearn", "yaml"}


class HostExtraMissingError(FieldelmError, ImportError):
    """Host work was asked of a device install."""


@contextmanager
def host_libraries() -> Iterator[None]:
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
