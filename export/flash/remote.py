"""Installs, upgrades or removes the runtime on a running Pi, through the user's own OpenSSH."""

import io
import json
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from edge.progress import Progress
from export.flash.contents import Contents
from export.flash.installer import layout
from export.flash.installer.system import check_room
from export.flash.payload import Flashed, gather_payload, payload_size
from export.flash.pi_facts import examine, script_command
from export.remote.ssh import SSH_FAILED, unreachable
from firmware_bridge.errors import FieldelmError, ModelRefusedError

_LOGIN = re.compile(r"[^@/\\\s]+@[^@/\\\s]+")
_SUDO_REFUSED = 77
_READY = "fieldelm is listening"
_RUNTIME_PATHS = layout.RUNTIMES, layout.COMMAND, layout.UNITS / layout.UNIT

# One connection does it all. Its input is a line with the password for sudo, then the payload.
_UNPACK_AND_RUN = f"""
IFS= read -r password
as_root() {{
    if [ "$(id -u)" = 0 ]; then "$@"; else printf '%s\\n' "$password" | sudo -S -p '' "$@"; fi
}}
as_root true || exit {_SUDO_REFUSED}
payload=$(mktemp -d /var/tmp/fieldelm.XXXXXX) || exit 1
trap 'rm -rf "$payload"' EXIT
echo '{_READY}'
tar -xm -C "$payload" && as_root sh "$payload/install.sh" "$action"
"""


@dataclass(frozen=True)
class Dialogue:
    """How to reach the user. Progress comes in spells, so that it never draws over a question."""

    show_progress: Callable[[], AbstractContextManager[Progress]]
    ask_password: Callable[[], str]


def is_login(target: str) -> bool:
    """Whether the user named a running Pi, and not a folder or an image."""
    return bool(_LOGIN.fullmatch(target)) and not Path(target).exists()


def flash_remote(
    host: str, contents: Contents, dialogue: Dialogue, *, dry_run: bool, uninstall: bool
) -> Flashed:
    """Install, upgrade or remove the runtime on a running Pi. Removing it keeps the state."""
    found = examine(host)
    if uninstall and not found.installed:
        return Flashed("ssh", [], 0, [], [f"fieldelm is not installed on {host}."])
    platforms = [] if uninstall else [found.platform]
    size = 0 if uninstall else payload_size(contents, platforms)
    check_room(host, size, found.free_bytes)
    outcome: dict[str, Any] = {"notes": [], "links": []}
    if not dry_run:
        password = dialogue.ask_password() if found.asks_password else ""
        with dialogue.show_progress() as progress:
            payload = gather_payload(contents, platforms, progress)
        action = "uninstall" if uninstall else "install"
        outcome = _run_installer(host, action, payload, password, dialogue)
    links = outcome["links"] if contents.settings.get("listen") else []
    paths = _RUNTIME_PATHS if uninstall else (*_RUNTIME_PATHS, layout.CONFIG, layout.STATE)
    pythons, changes = [x.python_version for x in platforms], [x.as_posix() for x in paths]
    return Flashed("ssh", pythons, size, changes, outcome["notes"], links)


def _run_installer(
    host: str, action: str, payload: dict[str, bytes], password: str, dialogue: Dialogue
) -> dict[str, Any]:
    command = script_command(host, f"action={action}{_UNPACK_AND_RUN}")
    outcome = {}
    with tempfile.TemporaryFile() as errors:
        pipe = subprocess.PIPE
        with (
            suppress(BrokenPipeError),  # the exit code tells why
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors) as ssh,
        ):
            assert ssh.stdin and ssh.stdout
            ssh.stdin.write(f"{password}\n".encode())
            ssh.stdin.flush()
            lines = (line.decode(errors="replace").rstrip() for line in ssh.stdout)
            if any(line.endswith(_READY) for line in lines):
                with dialogue.show_progress() as progress:
                    _send(payload, ssh.stdin, progress)
                    outcome = _follow(lines, progress)
        errors.seek(0)
        said = errors.read().decode(errors="replace")
    _check_outcome(host, ssh.wait(), outcome.get("error", ""), said)
    return outcome


def _send(payload: dict[str, bytes], pipe: IO[bytes], progress: Progress) -> None:
    sent, total = 0, sum(map(len, payload.values()))
    with pipe, tarfile.open(fileobj=pipe, mode="w|") as archive:
        for name, data in payload.items():
            progress("Copying to the Pi", sent, total)
            member = tarfile.TarInfo(name)
            member.size, sent = len(data), sent + len(data)
            archive.addfile(member, io.BytesIO(data))


def _follow(lines: Iterable[str], progress: Progress) -> dict[str, Any]:
    """Show the installer's stages, and return its outcome."""
    for report in (json.loads(line) for line in lines if line.startswith("{")):
        if "stage" not in report:
            return dict(report)
        progress(report["stage"], report["done"], report["total"])
    return {}


def _check_outcome(host: str, exit_code: int, cause: str, errors: str) -> None:
    if exit_code == SSH_FAILED:
        raise unreachable(host, errors)
    if exit_code == _SUDO_REFUSED:
        raise FieldelmError(
            f"sudo refused on {host}, so nothing was changed. Check the password, and that the "
            "user may use sudo."
        )
    if exit_code:
        kind = ModelRefusedError if exit_code == ModelRefusedError.exit_code else FieldelmError
        raise kind(f"On {host}: {cause or errors.strip()}")
