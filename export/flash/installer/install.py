"""Installs, upgrades and removes the runtime.

Until the switch, the runtime and the store in use are only read. The switch goes runtime first,
store second, and back in the other order. A power cut between the two leaves the new runtime
with the old store, which it has just been seen to migrate; the old runtime never meets the new.
"""

import fcntl
import json
import os
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from edge.doctor.system import UDEV_RULE_PATH, udev_rule
from edge.files import write_atomically
from edge.progress import Progress
from export.flash.boot_settings import Buses, boot_edits, pins_of_actions
from export.flash.installer import layout, runtime, store
from export.flash.installer.layout import COMMAND, CONFIG, CURRENT, PLAN_NAME, STATE, UNIT, UNITS
from export.flash.installer.system import (
    attempt,
    check_room,
    point_link,
    run,
    share_state,
    write_file,
)
from firmware_bridge.errors import FieldelmError


def install(payload: Path, people: list[str], progress: Progress) -> list[str]:
    """Leave the new runtime running, or the Pi as it was. Returns what to tell the user."""
    with _alone():
        progress("Checking the files", 0, 5)
        plan = layout.read_plan(payload)
        wheels = runtime.checked_wheels(payload, plan)
        config = {name: (payload / name).read_bytes() for name in plan.config_files}
        others = [payload / name for name in plan.hashes if not name.endswith(".whl")]
        _check_system([*wheels, *others])
        try:
            runtime.discard_spare_runtime()
            runtime.build_runtime(built := runtime.spare_runtime(), wheels, progress)
            config[CONFIG.name] = runtime.new_config(built, payload)
            share_state(people)
            _switch_to(built, payload, config, progress)
        finally:
            runtime.discard_spare_runtime()
        store.discard_spare_state()
        attempt("udevadm", "control", "--reload")
        attempt("udevadm", "trigger", "--subsystem-match=tty")
        status = attempt(COMMAND, "status", "--state", STATE).rstrip()
        taken_pins = pins_of_actions(tomllib.loads(config[CONFIG.name].decode()))
        reboot = _edit_boot_settings(Buses(plan.uart, plan.i2c, taken_pins))
        return ["fieldelm is installed and running.", status, *reboot]


def page_links() -> list[str]:
    """The links to the page that the running service gives, if it has one."""
    reply = attempt(COMMAND, "open", "--link", "--json", "--state", STATE)
    return list(json.loads(reply)["urls"]) if reply else []


def uninstall() -> list[str]:
    """Remove all but the state, the settings and the account. Returns what to tell the user."""
    with _alone():
        for unit in (UNIT, layout.SETUP_UNIT):
            if (UNITS / unit).exists():
                run(f"stop {unit}", "systemctl", "disable", "--now", unit)
                (UNITS / unit).unlink()
        for path in (COMMAND, Path(UDEV_RULE_PATH)):
            path.unlink(missing_ok=True)
        shutil.rmtree(layout.RUNTIMES, ignore_errors=True)
        attempt("systemctl", "daemon-reload")
    return [
        f"fieldelm is removed. Its models and lessons stay in {STATE}, its settings in {CONFIG}."
    ]


def erase_payload(payload: Path) -> None:
    """Remove the payload from the card. Secrets are overwritten, as FAT keeps deleted bytes."""
    (payload / PLAN_NAME).unlink(missing_ok=True)
    patterns = CONFIG.name, "*.pem", f"{layout.BACKUP_FOLDER}/history/*"
    for secret in (path for pattern in patterns for path in payload.glob(pattern)):
        with secret.open("r+b", buffering=0) as file:
            file.write(bytes(secret.stat().st_size))
            os.fsync(file.fileno())
    shutil.rmtree(payload)


@contextmanager
def _alone() -> Iterator[None]:
    with Path("/run/fieldelm-install.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FieldelmError("Another install is under way. Wait for it to end.") from None
        yield


def _check_system(files: list[Path]) -> None:
    run("reach systemd, which runs the service", "systemctl", "daemon-reload")
    needed = runtime.UNPACKED_RATIO * sum(path.stat().st_size for path in files)
    for place in (layout.RUNTIMES.parent, STATE.resolve().parent):
        check_room(str(place), needed + 4 * store.state_bytes(), shutil.disk_usage(place).free)


def _switch_to(built: Path, payload: Path, config: dict[str, bytes], progress: Progress) -> None:
    with ExitStack() as undo:
        progress("Preparing the store", 3, 5)
        _stop_service(undo)
        with store.state_locked():
            store.prepare_spare_state(built / "bin/fieldelm", payload)
            os.sync()
            point_link(undo, CURRENT, built)
            store.swap_states()
            undo.callback(store.swap_states)
        _write_system_files(undo, config)
        progress("Starting the service", 4, 5)
        _start_service(undo)
        undo.pop_all()


def _stop_service(undo: ExitStack) -> None:
    if (UNITS / UNIT).exists():
        run("stop the service", "systemctl", "stop", UNIT)
        undo.callback(attempt, "systemctl", "start", UNIT)
    undo.callback(attempt, "systemctl", "daemon-reload")


def _write_system_files(undo: ExitStack, config: dict[str, bytes]) -> None:
    for name, data in config.items():
        write_file(undo, CONFIG.with_name(name), data, group=layout.ACCOUNT)
    write_file(undo, Path(UDEV_RULE_PATH), f"{udev_rule()}\n".encode())
    write_file(undo, UNITS / UNIT, layout.packaged(UNIT))
    point_link(undo, UNITS / "multi-user.target.wants" / UNIT, UNITS / UNIT)
    point_link(undo, COMMAND, CURRENT / "bin/fieldelm")


def _start_service(undo: ExitStack) -> None:
    run("load the service", "systemctl", "daemon-reload")
    undo.callback(attempt, "systemctl", "stop", UNIT)
    try:
        run("start the service", "systemctl", "start", UNIT)
    except FieldelmError as error:
        log = attempt("journalctl", f"--unit={UNIT}", "--lines=10", "--output=cat")
        raise FieldelmError(f"The service did not start:\n{log.strip() or error}") from error


def _edit_boot_settings(buses: Buses) -> list[str]:
    boot = Path(layout.BOOT)
    asked = " and ".join(name for name, on in (("the UART", buses.uart), ("I2C", buses.i2c)) if on)
    if not (boot / "cmdline.txt").exists():
        return [f"Could not turn on {asked}: there is no {boot}/cmdline.txt."] if asked else []

    def read(name: str) -> str:
        return (boot / name).read_bytes().decode(errors="surrogateescape")

    edits = {name: text for name, text in boot_edits(read, buses).items() if text != read(name)}
    for name, text in edits.items():
        write_atomically(boot / name, text.encode(errors="surrogateescape"))
    return [f"Reboot the Pi to turn on {asked or 'the memory cap'}."] if edits else []
