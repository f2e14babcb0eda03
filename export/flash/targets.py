"""What the user's TARGET is: a boot partition, an image, or a running Pi."""

import re
from pathlib import Path

from export.flash.volumes import Folder, Image, Volume
from firmware_bridge.errors import FieldelmError

_LOGIN = re.compile(r"[^@/\\\s]+@[^@/\\\s]+")
_WINDOWS_DEVICE = "\\\\.\\"


def is_login(target: str) -> bool:
    return bool(_LOGIN.fullmatch(target)) and not Path(target).exists()


def open_volume(target: str) -> Volume:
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
