"""Asks a running Pi what it is, and refuses one that cannot take the runtime."""

import re
import shlex
import subprocess
from dataclasses import dataclass

from export.flash.installer.layout import CURRENT
from export.flash.payload import NEEDS_64_BITS
from export.flash.wheels import BOOKWORM, Platform
from export.remote.ssh import ssh_command, unreachable
from firmware_bridge.errors import FieldelmError

_QUESTIONS = f"""
echo "machine=$(uname -m)"
echo "bits=$(getconf LONG_BIT)"
echo "glibc=$(getconf GNU_LIBC_VERSION)"
echo "python=$(/usr/bin/python3 --version)"
echo "systemctl=$(command -v systemctl)"
echo "free_kib=$(df -Pk /var/tmp | {{ read -r _; read -r _ _ _ free _; echo "$free"; }})"
echo "installed=$(ls -d {CURRENT.as_posix()})"
if [ "$(id -u)" = 0 ] || sudo -n true; then echo root=free
elif command -v sudo; then echo root=password
fi
exit 0
"""


@dataclass(frozen=True)
class PiFacts:
    """What an install must know of a running Pi."""

    platform: Platform
    free_bytes: int
    installed: bool
    asks_password: bool


def examine(host: str) -> PiFacts:
    """Ask the Pi over SSH, and raise if it cannot take the runtime."""
    command = script_command(host, _QUESTIONS)
    done = subprocess.run(command, input="", capture_output=True, errors="replace", check=False)
    if done.returncode:
        raise unreachable(host, done.stderr)
    answers = dict(re.findall(r"(?m)^(\w+)=(.*)$", done.stdout))
    if answers.get("bits") == "32" or answers.get("machine", "").startswith("armv"):
        raise FieldelmError(f"{host} runs a 32-bit system. {NEEDS_64_BITS}")
    python, glibc = _version(answers.get("python", "")), _version(answers.get("glibc", ""))
    if python < BOOKWORM.python or not any(glibc) or not answers.get("systemctl"):
        raise FieldelmError(
            f"{host} lacks systemd, glibc, or Python 3.11 or later (it has "
            f"{answers.get('python') or 'no Python'}). Use Raspberry Pi OS Bookworm or Trixie."
        )
    if "root" not in answers:
        raise FieldelmError(f"{host} has no sudo. Install it, or log in as root.")
    return PiFacts(
        Platform(python, glibc, answers["machine"]),
        free_bytes=int(answers["free_kib"] or 0) * 1024,
        installed=bool(answers["installed"]),
        asks_password=answers["root"] == "password",
    )


def script_command(host: str, script: str) -> list[str]:
    """The command that runs a script there through sh, whatever the user's login shell is."""
    return ssh_command(host, shlex.join(["sh", "-c", script]))


def _version(text: str) -> tuple[int, int]:
    found = re.search(r"(\d+)\.(\d+)", text)
    return (int(found[1]), int(found[2])) if found else (0, 0)
