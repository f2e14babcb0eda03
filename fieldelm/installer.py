"""The program that ``flash`` runs on a Pi: ``python3 -m fieldelm.installer ACTION PAYLOAD``.

It prints a line for each stage, then its outcome. At first boot that is the result file.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from export.flash.installer import system
from export.flash.installer.install import erase_payload, install, uninstall
from export.flash.installer.layout import FAILURE, SUCCESS
from firmware_bridge.errors import FieldelmError


def main(action: str, payload: Path) -> int:
    """Carry out ``install``, ``first-boot`` or ``uninstall``, and return the exit code."""
    os.umask(0o022)
    try:
        _say(SUCCESS + "\n".join(_carry_out(action, payload)))
    except (FieldelmError, OSError) as error:
        _say(f"{FAILURE}{error}")
        return error.exit_code if isinstance(error, FieldelmError) else 1
    finally:
        if action == "first-boot":
            erase_payload(payload)
        os.sync()
    return 0


def _carry_out(action: str, payload: Path) -> list[str]:
    if action == "uninstall":
        return uninstall()
    people = system.everyone() if action == "first-boot" else system.whoever_logged_in()
    return install(
        payload, people, lambda stage, done, total: _say(f"[{done + 1}/{total}] {stage}")
    )


def _say(text: str) -> None:
    with suppress(BrokenPipeError):  # a dropped connection must not stop the work half way
        os.write(sys.stdout.fileno(), f"{text}\n".encode(errors="replace"))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
