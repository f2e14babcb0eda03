"""The program that ``flash`` runs on a Pi: ``python3 -m fieldelm.installer ACTION PAYLOAD``.

It prints a line for each stage, then its outcome. At first boot that is the result file, which
people read. Over SSH, each line is JSON for the host.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from export.flash.installer import system
from export.flash.installer.install import erase_payload, install, page_links, uninstall
from export.flash.installer.layout import FAILURE, SUCCESS
from firmware_bridge.errors import FieldelmError


def main(action: str, payload: Path) -> int:
    """Carry out ``install``, ``first-boot`` or ``uninstall``, and return the exit code."""
    os.umask(0o022)
    is_first_boot = action == "first-boot"

    def report(text: str, **facts: object) -> None:
        _say(text if is_first_boot else json.dumps(facts))

    def progress(stage: str, done: int, total: int) -> None:
        report(f"[{done + 1}/{total}] {stage}", stage=stage, done=done, total=total)

    try:
        people = system.everyone() if is_first_boot else system.whoever_logged_in()
        notes = uninstall() if action == "uninstall" else install(payload, people, progress)
        text, links = "\n".join(notes), page_links() if action == "install" else []
        report(SUCCESS + text, notes=text.splitlines(), links=links)
    except (FieldelmError, OSError) as error:
        report(f"{FAILURE}{error}", error=str(error))
        return error.exit_code if isinstance(error, FieldelmError) else 1
    finally:
        if is_first_boot:
            erase_payload(payload)
        os.sync()
    return 0


def _say(text: str) -> None:
    with suppress(BrokenPipeError):  # a dropped connection must not stop the work half way
        os.write(sys.stdout.fileno(), f"{text}\n".encode(errors="replace"))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
