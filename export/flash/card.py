"""Prepares a card or an image so that its first boot installs the runtime."""

import re
import secrets
from dataclasses import replace
from pathlib import PurePosixPath

from edge.page.address import EVERYWHERE, parse_listen
from edge.progress import Progress
from export.flash import hooks
from export.flash.boot_settings import Buses, boot_edits
from export.flash.contents import Contents
from export.flash.installer.layout import PAYLOAD_FOLDER, RESULT_NAME, SETUP_UNIT, SUCCESS, packaged
from export.flash.installer.system import check_room
from export.flash.payload import NEEDS_64_BITS, Flashed, gather_payload, payload_size
from export.flash.volumes import Volume
from export.flash.wheels import BOOKWORM, TRIXIE, Platform
from firmware_bridge.errors import FieldelmError

_KERNELS_64 = {"kernel8.img", "kernel_2712.img"}
_KERNELS_32 = {"kernel.img", "kernel7.img", "kernel7l.img"}  # their images have kernel8.img too
# Each release's first boot takes its word out of cmdline.txt.
_FRESH_BOOKWORM = "init=/usr/lib/raspberrypi-sys-mods/firstboot"
_FRESH_TRIXIE = "resize"
_FIRST_BOOKWORM, _FIRST_TRIXIE = "2023-10-10", "2025-10-01"
# As Imager sets it: for cloud-init, or in either branch of its script
_HOST_NAME = re.compile(
    r"""(?m)(?:^hostname: *|set_hostname |echo (?=\S+ >/etc/hostname))["']?([\w-]+)"""
)
_NEXT_STEP = {
    "card": "Eject the card, put it in the Pi, and power on.",
    "image": "Write the image to cards with no further customisation, and power on.",
}
_FIRST_BOOT = f"The first boot installs it, and leaves the outcome in {RESULT_NAME} on the card."


class Card:
    """The boot partition of Raspberry Pi OS. Nothing but ``write`` changes it."""

    def __init__(self, volume: Volume) -> None:
        self._volume = volume
        self._names = volume.names()
        self._kernel_words = self.text("cmdline.txt").split()

    def text(self, name: str) -> str:
        """A file's text, which is empty if there is no such file."""
        data = self._volume.read(name) if name in self._names else b""
        return data.decode(errors="surrogateescape")

    def check_system(self) -> None:
        """Refuse anything but a 64-bit Raspberry Pi OS, Bookworm or later."""
        path = self._volume.path
        if self._names & _KERNELS_32 or re.search(r"(?m)^arm_64bit=0", self.text("config.txt")):
            raise FieldelmError(f"{path} holds a 32-bit system. {NEEDS_64_BITS}")
        if not ({"config.txt", "cmdline.txt"} <= self._names and self._names & _KERNELS_64):
            raise FieldelmError(
                f"{path} is not a boot partition of Raspberry Pi OS, which has config.txt, "
                "cmdline.txt and kernel8.img. Write the card with Raspberry Pi Imager, plug it in "
                "again, and give the drive named bootfs."
            )
        if self._built_before(_FIRST_BOOKWORM):
            raise FieldelmError(
                f"{path} holds a Raspberry Pi OS older than Bookworm. "
                "Write a current 64-bit one with Raspberry Pi Imager."
            )

    def check_unbooted(self) -> None:
        """Refuse a card whose first boot is over, as it would never run the hook."""
        if result := self.text(RESULT_NAME):
            will_install = SUCCESS not in result  # a failed setup stays armed
        else:
            marked = bool({_FRESH_BOOKWORM, _FRESH_TRIXIE} & set(self._kernel_words))
            waiting = PAYLOAD_FOLDER in self._names or hooks.runs_script(self.text("cmdline.txt"))
            will_install = marked or waiting
        if not will_install:
            raise FieldelmError(
                f"{self._volume.path} has already booted. Start the Pi and run 'fieldelm flash "
                "USER@HOST', which keeps its lessons, or write the card again with Raspberry Pi "
                "Imager. If it never booted and cmdline.txt was edited by hand, add --unbooted."
            )

    def platforms(self) -> list[Platform]:
        """The releases that the card may hold. It does not name one, so this goes by signs."""
        signs = {
            BOOKWORM: _FRESH_BOOKWORM in self._kernel_words or self._built_before(_FIRST_TRIXIE),
            TRIXIE: _FRESH_TRIXIE in self._kernel_words or "user-data" in self._names,
        }
        return [platform for platform, seen in signs.items() if seen] or list(signs)

    def page_link(self, listen: str, token: str) -> str:
        """Where the page will be. The Pi has no address yet, but it answers to its host name."""
        host, port = parse_listen(listen)
        if host in (EVERYWHERE, "::"):
            named = _HOST_NAME.search(f"{self.text('user-data')}\n{self.text('firstrun.sh')}")
            host = f"{named[1] if named else 'raspberrypi'}.local"
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/?token={token}"

    def edits(self, buses: Buses) -> dict[str, str]:
        """The files that must change, with their new text. A script precedes what calls it."""
        edits = boot_edits(self.text, buses)
        if "user-data" in self._names and not self._built_before(_FIRST_TRIXIE):
            edits["user-data"] = hooks.hooked_user_data(self.text("user-data"))
        else:
            edits = {"firstrun.sh": hooks.hooked_script(self.text("firstrun.sh"))} | edits
            edits["cmdline.txt"] = hooks.hooked_cmdline(edits["cmdline.txt"])
        return {name: text for name, text in edits.items() if text != self.text(name)}

    def write(self, payload: dict[str, bytes], edits: dict[str, str], progress: Progress) -> None:
        """Replace the payload, then make the edits that call it."""
        if PAYLOAD_FOLDER in self._names:
            self._volume.remove_folder(PAYLOAD_FOLDER)
        files = {f"{PAYLOAD_FOLDER}/{name}": data for name, data in payload.items()}
        for folder in sorted({x for name in files for x in PurePosixPath(name).parents[:-1]}):
            self._volume.make_folder(str(folder))
        files |= {name: text.encode(errors="surrogateescape") for name, text in edits.items()}
        written, total = 0, sum(map(len, files.values()))
        for name, data in files.items():
            progress("Writing to the boot partition", written, total)
            self._volume.write(name, data)
            written += len(data)

    def _built_before(self, day: str) -> bool:
        built = re.search(r"Raspberry Pi reference (\d{4}-\d\d-\d\d)", self.text("issue.txt"))
        return built is not None and built[1] < day


def flash_card(
    volume: Volume, contents: Contents, progress: Progress, *, dry_run: bool, unbooted: bool
) -> Flashed:
    """Check the card, then add the payload and the hook that installs it."""
    card = Card(volume)
    card.check_system()
    if not unbooted:
        card.check_unbooted()
    platforms, edits = card.platforms(), card.edits(contents.buses)
    links = []
    if (listen := contents.settings.get("listen")) and not dry_run:
        settings = {"page_token": secrets.token_hex(16)} | contents.settings
        contents = replace(contents, settings=settings)
        links = [card.page_link(listen, settings["page_token"])]
    size = payload_size(contents, platforms)
    check_room(str(volume.path), size, volume.room(replacing=PAYLOAD_FOLDER))
    if not dry_run:
        arming = {name: packaged(name) for name in (SETUP_UNIT, "hook.sh")}
        card.write(arming | gather_payload(contents, platforms, progress), edits, progress)
    return Flashed(
        kind=volume.kind,
        python=[platform.python_version for platform in platforms],
        size_bytes=size,
        changes=[f"{PAYLOAD_FOLDER}/", *edits],
        notes=[] if dry_run else [_NEXT_STEP[volume.kind], _FIRST_BOOT],
        links=links,
    )
