"""Writes out the sketch that ships in this package."""

from importlib import resources
from pathlib import Path

from firmware_bridge.errors import FieldelmError

SKETCH_NAME = "fieldelm_board"


def write_sketch(parent: Path) -> Path:
    """Write the sketch's folder inside ``parent``, and return it. Edited files are never lost."""
    folder = parent / SKETCH_NAME  # the Arduino tools want the folder named as the sketch is
    sources = (resources.files("firmware_bridge.board") / SKETCH_NAME).iterdir()
    files = {folder / source.name: source.read_bytes() for source in sources}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise FieldelmError(
                f"{path} was edited, or is from another release, so it was left alone. "
                "Move its folder away, or name another place with --out."
            )
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        path.write_bytes(content)
    return folder
