"""A boot partition's files, mounted as a folder or inside a disk image."""

import re
import shutil
import struct
from pathlib import Path

from edge.files import write_atomically
from firmware_bridge.board.install import run_tool
from firmware_bridge.errors import FieldelmError

_WINDOWS_DEVICE = "\\\\.\\"
_SECTOR = 512
_FAT_TYPES = {0x04, 0x06, 0x0B, 0x0C, 0x0E}


def open_volume(target: str) -> "Volume":
    """The boot partition that the user named."""
    path = Path(target)
    if target.startswith(_WINDOWS_DEVICE) or path.is_block_device() or path.is_char_device():
        raise FieldelmError(
            f"{target} is a raw device, which flash never writes to. Write the card with "
            "Raspberry Pi Imager, plug it in again, and give the drive named bootfs."
        )
    if target and path.is_dir():
        return Folder(path)
    if path.is_file():
        return Image(path)
    raise FieldelmError(
        f"There is no folder or image {target!r}. Give the card's mounted boot partition (such as "
        "/media/you/bootfs, /Volumes/bootfs or E:\\), an .img file, or USER@HOST for a running Pi."
    )


class Folder:
    """A boot partition that the system has mounted. Its files go by their paths within it."""

    kind = "card"

    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> set[str]:
        """What the top folder holds, in lower case."""
        return {entry.name.lower() for entry in self.path.iterdir()}

    def room(self, replacing: str) -> int:
        """The bytes that would be free without the folder ``replacing``."""
        held = sum(entry.stat().st_size for entry in (self.path / replacing).rglob("*"))
        return shutil.disk_usage(self.path).free + held

    def read(self, name: str) -> bytes:
        """A file's bytes."""
        return (self.path / name).read_bytes()

    def write(self, name: str, data: bytes) -> None:
        """Make or replace a file."""
        write_atomically(self.path / name, data, mode=0o777 if name.endswith(".sh") else 0o666)

    def make_folder(self, name: str) -> None:
        """Make a folder, whose parent exists."""
        (self.path / name).mkdir()

    def remove_folder(self, name: str) -> None:
        """Remove a folder with all that it holds."""
        # macOS takes a file's ._ twin away with it, at which rmtree stops before Python 3.13.
        shutil.rmtree(self.path / name, ignore_errors=True)
        if (self.path / name).exists():
            shutil.rmtree(self.path / name)  # to raise the true cause


class Image:
    """The first partition of an image file, reached through mtools and so without root."""

    kind = "image"

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = _boot_offset(path)
        if not shutil.which("mcopy"):
            raise FieldelmError(
                "Editing an image needs mtools ('apt install mtools' or 'brew install mtools'). "
                "Or write the card first, and flash its boot partition."
            )

    def names(self) -> set[str]:
        listing = self._mtools("mdir", "-a", "-b", "::").decode(errors="replace")
        return {line.removeprefix("::").strip("/").lower() for line in listing.splitlines()}

    def room(self, replacing: str) -> int:
        if replacing not in self.names():
            return _last_number(rb"bytes free", self._mtools("mdir", "-a", "::"))
        listing = self._mtools("mdir", "-a", "-/", f"::{replacing}")
        return _last_number(rb"bytes free", listing) + _last_number(rb"bytes\n", listing)

    def read(self, name: str) -> bytes:
        return self._mtools("mtype", f"::{name}")

    def write(self, name: str, data: bytes) -> None:
        self._mtools("mcopy", "-D", "o", "-", f"::{name}", data=data)

    def make_folder(self, name: str) -> None:
        self._mtools("mmd", f"::{name}")

    def remove_folder(self, name: str) -> None:
        self._mtools("mdeltree", f"::{name}")

    def _mtools(self, program: str, *arguments: str, data: bytes = b"") -> bytes:
        command = [program, "-i", f"{self.path.absolute()}@@{self._offset}", *arguments]
        hint = "Check that the image is whole, and that you may write to it."
        return run_tool(command, f"edit {self.path}", hint, data, MTOOLS_SKIP_CHECK="1")


Volume = Folder | Image  # which do the same things


def _last_number(unit: bytes, listing: bytes) -> int:
    """The last number before ``unit`` in a listing by mdir, which groups digits with spaces."""
    return int(re.findall(rb"(\d+(?: \d{3})*) " + unit, listing)[-1].replace(b" ", b""))


def _boot_offset(path: Path) -> int:
    with path.open("rb") as image:
        table = image.read(_SECTOR).ljust(_SECTOR, b"\0")
    partitions = list(struct.iter_unpack("<4xB3xII", table[446:510]))
    kind, first_sector, _ = partitions[0]
    if table[510:] != b"\x55\xaa" or kind not in _FAT_TYPES:
        raise FieldelmError(
            f"{path} is not a Raspberry Pi OS image: it has no FAT boot partition. If it is "
            "compressed (.xz, .zip, .gz), unpack it and give the .img file."
        )
    if path.stat().st_size < max(first + count for _, first, count in partitions) * _SECTOR:
        raise FieldelmError(f"{path} is cut short. Download and unpack it again.")
    return int(first_sector) * _SECTOR
