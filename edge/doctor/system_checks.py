"""Checks of the operating system, and of what it does to serial ports."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from edge.doctor.system import UDEV_RULE_PATH, System, udev_rule
from edge.protocol.delivery import Finding
from firmware_bridge.sources.listing import PI_5_DEBUG_UART, PI_5_PINS_UART

_BOOT_COMMAND_LINES = ("boot/firmware/cmdline.txt", "boot/cmdline.txt")


def check_os(system: System) -> Finding:
    """Check that the system is 64-bit."""
    place = system.board or system.machine
    if system.bits == 64:
        return Finding("system", "ok", f"64-bit, on {place}.")
    return Finding(
        "system",
        "failed",
        f"This is a {system.bits}-bit system, on {place}, and onnxruntime has no such build. "
        "Write the 64-bit Raspberry Pi OS to the card with Raspberry Pi Imager.",
    )


def check_ports(system: System, ports: Sequence[str]) -> Iterator[Finding]:
    """List the serial ports, or say how to get one."""
    if ports:
        yield Finding("ports", "ok", ", ".join(_with_lasting_name(system, port) for port in ports))
    else:
        yield Finding(
            "ports",
            "failed",
            "No serial port was found. Plug the board in with a cable that carries data, not only "
            "power. For a sensor on a Pi's GPIO pins, turn the serial port on and its login "
            "console off (raspi-config: Interface Options, Serial Port).",
        )
    for port in ports:
        if system.board.startswith("Raspberry Pi 5") and _name(system, port) == PI_5_DEBUG_UART:
            fix = f"use /dev/{PI_5_PINS_UART}"
            if not (system.root / "dev" / PI_5_PINS_UART).exists():
                fix = f"add dtoverlay=uart0-pi5 to /boot/firmware/config.txt, reboot, and {fix}"
            message = f"On a Pi 5, {port} is the small debug connector. For the GPIO pins, {fix}."
            yield Finding("ports", "warning", message)


def _with_lasting_name(system: System, port: str) -> str:
    aliases = system.root.glob("dev/serial/by-id/*")
    alias = next((str(one) for one in aliases if system.device(one) == system.device(port)), port)
    return port if alias == port else f"{port} ({alias})"


def check_permissions(system: System, ports: Sequence[str]) -> Iterator[Finding]:
    """Check that this user may open the ports."""
    present = [port for port in ports if system.device(port).exists()]
    forbidden = [port for port in present if not system.can_use(port)]
    for port in forbidden:
        yield _permission_fix(port, system.device(port))
    if present and not forbidden:
        yield Finding("permissions", "ok", "This user may open the ports.")


def _permission_fix(port: str, device: Path) -> Finding:
    refused = f"This user may not open {port}."
    if device.stat().st_mode & 0o060 != 0o060 or device.stat().st_gid == 0:
        fix = "No group may: a login console has taken it, or a udev rule set its mode."
        return Finding("permissions", "failed", f"{refused} {fix}")
    fix = f"Join the group {device.group()}, then log out and in again."
    join = f'sudo usermod -aG {shlex.quote(device.group())} "$USER"'
    return Finding("permissions", "failed", f"{refused} {fix}", (join,))


def check_console(system: System, ports: Sequence[str]) -> Finding:
    """Check that no login console shares a port. One ignores locks, and takes some bytes."""
    now = _consoles(system, system.read("proc/cmdline"))
    settings = next(filter(None, map(system.read, _BOOT_COMMAND_LINES)), "")
    after_boot = _consoles(system, settings)
    for port in ports:
        taken = f"The serial login console shares {port}, and takes some of the sensor's bytes."
        if _name(system, port) in after_boot:
            commands = "sudo raspi-config nonint do_serial_cons 1", "sudo reboot"
            fix = "Turn it off (raspi-config: Interface Options, Serial Port) and reboot."
            return Finding("console", "failed", f"{taken} {fix}", commands)
        if _name(system, port) in now:
            fix = "Take its console= entry off the kernel's command line, if not done, and reboot."
            return Finding("console", "failed", f"{taken} {fix}", ("sudo reboot",))
    return Finding("console", "ok", "No login console is on a sensor's port.")


def _consoles(system: System, command_line: str) -> set[str]:
    names = re.findall(r"(?:^|\s)console=(\w+)", command_line)
    return {_name(system, system.root / "dev" / name) for name in names}


def _name(system: System, port: str | Path) -> str:
    return system.device(port).name


def check_modem_manager(system: System, ports: Sequence[str]) -> Finding:
    """Check that ModemManager leaves the ports alone."""
    if not system.is_running("ModemManager"):
        return Finding("ModemManager", "ok", "It is not running.")
    vendors = {
        port: properties["ID_VENDOR_ID"]
        for port in ports
        if "ID_VENDOR_ID" in (properties := system.udev_properties(port))
        and properties.get("ID_MM_DEVICE_IGNORE") != "1"
    }
    if not vendors:
        return Finding("ModemManager", "ok", "It leaves these ports alone.")
    return Finding(
        "ModemManager",
        "warning",
        f"It may take {', '.join(vendors)} for a modem, and block it or send it AT commands for "
        "some seconds after each plugging in. Add this udev rule, then plug the board in again.",
        (
            f"echo {shlex.quote(udev_rule(vendors.values()))} | sudo tee {UDEV_RULE_PATH}",
            "sudo udevadm control --reload",
        ),
    )
