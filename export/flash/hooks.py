"""Makes a card's first boot call hook.sh, beside whatever Raspberry Pi Imager asked for."""

from typing import Any

import yaml

from export.flash.installer.layout import BOOT, PAYLOAD_FOLDER
from firmware_bridge.errors import FieldelmError

_HOOK = f"{BOOT}/{PAYLOAD_FOLDER}/hook.sh"
BOOT_COMMAND = f"if [ -e {_HOOK} ]; then sh {_HOOK} now; fi"
_HEADER = "#cloud-config"

_CALL = f'sh "$(dirname "$0")/{PAYLOAD_FOLDER}/hook.sh" || true'
_BARE_SCRIPT = """\
#!/bin/sh
cd "$(dirname "$0")"
rm -f firstrun.sh
sed -i 's| systemd\\.[^ ]*||g' cmdline.txt
exit 0
"""
# Spelt as Imager does: the Pi's initramfs looks for this path, and moves it to /boot/firmware.
_RUN_ONCE = (
    "systemd.run=/boot/firstrun.sh systemd.run_success_action=reboot "
    "systemd.unit=kernel-command-line.target"
)


def hooked_script(script: str) -> str:
    """firstrun.sh with our call on top: the Pi's initramfs drops the script's last lines."""
    if _CALL in script:
        return script
    shebang, _, rest = (script if script.strip() else _BARE_SCRIPT).partition("\n")
    return f"{shebang}\n{_CALL}\n{rest}"


def runs_script(cmdline: str) -> bool:
    """Whether this kernel command line runs firstrun.sh."""
    words = cmdline.split()
    return any(word.startswith("systemd.run=") and word.endswith("/firstrun.sh") for word in words)


def hooked_cmdline(cmdline: str) -> str:
    """The kernel command line, made to run firstrun.sh once."""
    return cmdline if runs_script(cmdline) else f"{cmdline.rstrip()} {_RUN_ONCE}\n"


def hooked_user_data(text: str) -> str:
    """cloud-init's user-data with our call in bootcmd.

    runcmd would not do: where no user was set, it waits behind the dialog that asks for one.
    """
    text = text.removeprefix("\N{BYTE ORDER MARK}") if text.strip() else _HEADER
    settings = _cloud_config(text)
    commands = settings.get("bootcmd") or []
    if BOOT_COMMAND in commands:
        return text
    wanted = settings | {"bootcmd": [*commands, BOOT_COMMAND]}
    appended = f"{text}\n{_yaml({'bootcmd': [BOOT_COMMAND]})}"  # keeps comments and layout
    if "bootcmd" not in settings and _reads_as(appended, wanted):
        return appended
    return f"{_HEADER}\n{_yaml(wanted)}"


def _cloud_config(text: str) -> dict[str, Any]:
    fix = "Mend it, or write the card again with Raspberry Pi Imager."
    try:
        settings = yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)  # the error's own text may quote a password
        place = f" at line {mark.line + 1}" if mark else ""
        raise FieldelmError(f"The card's user-data is not valid YAML{place}. {fix}") from error
    if not text.lstrip().startswith(_HEADER) or not isinstance(settings, dict):
        raise FieldelmError(f"The card's user-data is not a {_HEADER} file. {fix}")
    if not isinstance(settings.get("bootcmd") or [], list):
        raise FieldelmError(f"In the card's user-data, bootcmd is not a list. {fix}")
    return settings


def _reads_as(text: str, settings: dict[str, Any]) -> bool:
    try:
        return bool(yaml.safe_load(text) == settings)
    except yaml.YAMLError:
        return False


def _yaml(settings: dict[str, Any]) -> str:
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=10_000)
