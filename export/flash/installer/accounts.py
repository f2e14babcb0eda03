"""The service's user, and the group through which people share its state."""

import os
import pwd
import shutil

from export.flash.installer.layout import ACCOUNT, STATE
from export.flash.installer.system import run

_PEOPLE = range(1000, 60000)  # the ids that Debian gives to people


def everyone() -> list[str]:
    return [user.pw_name for user in pwd.getpwall() if user.pw_uid in _PEOPLE]


def whoever_logged_in() -> list[str]:
    return [name for name in everyone() if name == os.environ.get("SUDO_USER")]


def share_state(people: list[str]) -> None:
    """Make the account and the state folder where they are missing, and let people in."""
    if ACCOUNT not in (user.pw_name for user in pwd.getpwall()):
        run("add the service's group", "groupadd", "--system", "--force", ACCOUNT)
        account = f"--gid={ACCOUNT}", f"--home-dir={STATE}", "--shell=/usr/sbin/nologin"
        run("add the service's user", "useradd", "--system", "--no-create-home", *account, ACCOUNT)
    for name in people:
        run(f"add {name} to the group", "usermod", "--append", f"--groups={ACCOUNT}", name)
    STATE.mkdir(exist_ok=True)
    shutil.chown(STATE, ACCOUNT, ACCOUNT)
    STATE.chmod(0o2770)  # setgid: what anyone makes there belongs to the group
