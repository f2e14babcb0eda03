"""Changes to the Pi's system: running its programs, and its accounts, files and links.

What takes an ``undo`` stack is durable, and is taken back, last first, if the install fails.
"""

import os
import pwd
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

from edge.files import sync_folder, write_atomically
from export.flash.installer.layout import ACCOUNT, DEVICE_GROUPS, STATE
from firmware_bridge.errors import FieldelmError, ModelRefusedError

TIMEOUT_S = 1800
_PEOPLE = range(1000, 60000)  # the ids that Debian gives to people
_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def run(purpose: str, *command: str | Path, as_service: bool = False) -> str:
    """Run a command, and give its output. ``purpose`` completes the sentence "Could not ..."."""
    account = ACCOUNT if as_service else None
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=_ENVIRONMENT,
            timeout=TIMEOUT_S,
            user=account,
            group=account,
            extra_groups=[] if as_service else None,
            umask=0o007 if as_service else 0o022,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FieldelmError(f"Could not {purpose}: {error}") from error
    if done.returncode:
        refused = as_service and done.returncode == ModelRefusedError.exit_code
        kind = ModelRefusedError if refused else FieldelmError
        raise kind(f"Could not {purpose}: {_cause(done)}")
    return done.stdout


def attempt(*command: str | Path) -> str:
    """The output of a command whose failure changes nothing, or no text."""
    try:
        return run("", *command)
    except FieldelmError:
        return ""


def _cause(done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode < 0:
        return f"the process was killed ({signal.strsignal(-done.returncode)})."
    lines = (done.stderr or done.stdout).strip().splitlines()[-4:]
    return "\n".join(lines).removeprefix("Error: ") or f"exit code {done.returncode}."


def check_room(place: str, needed_bytes: int, free_bytes: int) -> None:
    """Refuse a place with too little free space."""
    if free_bytes < needed_bytes:
        raise FieldelmError(
            f"Too little space on {place}: {needed_bytes / 1e6:,.0f} MB are needed and "
            f"{free_bytes / 1e6:,.0f} MB are free. Remove files that you put there."
        )


def everyone() -> list[str]:
    """The names of the accounts that belong to people."""
    return [user.pw_name for user in pwd.getpwall() if user.pw_uid in _PEOPLE]


def whoever_logged_in() -> list[str]:
    """The person who ran sudo, if it was one."""
    return [name for name in everyone() if name == os.environ.get("SUDO_USER")]


def share_state(people: list[str]) -> None:
    """Make the account and the state folder where they are missing, and let people in."""
    for group in (ACCOUNT, *DEVICE_GROUPS):  # a unit that names a missing group does not start
        run(f"add the group {group}", "groupadd", "--system", "--force", group)
    if ACCOUNT not in (user.pw_name for user in pwd.getpwall()):
        account = f"--gid={ACCOUNT}", f"--home-dir={STATE}", "--shell=/usr/sbin/nologin"
        run("add the service's user", "useradd", "--system", "--no-create-home", *account, ACCOUNT)
    for name in people:
        run(f"add {name} to the group", "usermod", "--append", f"--groups={ACCOUNT}", name)
    STATE.mkdir(exist_ok=True)
    shutil.chown(STATE, ACCOUNT, ACCOUNT)
    STATE.chmod(0o2770)  # setgid: what anyone makes there belongs to the group


def write_file(undo: ExitStack, path: Path, data: bytes, group: str | None = None) -> None:
    """Replace a file. With a ``group``, nobody outside it can read the file."""
    before = path.read_bytes() if path.exists() else None
    _put_file(path, data, group)
    undo.callback(_put_file, path, before, group)


def point_link(undo: ExitStack, link: Path, target: Path) -> None:
    """Make a symbolic link, or move it in one step."""
    before = link.readlink() if link.is_symlink() else None
    _put_link(link, target)
    undo.callback(_put_link, link, before)


def _put_file(path: Path, data: bytes | None, group: str | None) -> None:
    if data is None:
        path.unlink()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if group:  # through the folder, so that the file has its group from the first byte
        shutil.chown(path.parent, group=group)
        path.parent.chmod(0o2755)
    write_atomically(path, data, mode=0o640 if group else 0o644)


def _put_link(link: Path, target: Path | None) -> None:
    if target is None:
        link.unlink()
        return
    link.parent.mkdir(exist_ok=True)
    draft = link.with_name(f".{link.name}.new")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(link)
    sync_folder(link.parent)
