"""The checks of the computer, against mock system folders."""

import os
import subprocess
import sys

import pytest

from edge.doctor import runtime
from edge.doctor.runtime import probe_onnxruntime
from edge.doctor.system import UDEV_RULE_PATH, System, udev_rule
from edge.doctor.system_checks import (
    check_console,
    check_modem_manager,
    check_os,
    check_permissions,
    check_ports,
)
from firmware_bridge.sources import listing

STOCK_CMDLINE = "console=serial0,115200 console=tty1 root=PARTUUID=4e639091-02 rootwait"


@pytest.fixture
def pi(tmp_path):
    system = System(tmp_path, "aarch64", 64)
    for name in ("ttyS0", "ttyACM0", "ttyAMA10"):
        put(system, f"dev/{name}")
    (tmp_path / "dev/serial0").symlink_to("ttyS0")
    return system


def put(system, path, text=""):
    (system.root / path).parent.mkdir(parents=True, exist_ok=True)
    (system.root / path).write_text(text)


def port(system, name):
    return str(system.root / "dev" / name)


@pytest.mark.parametrize("machine", ["armv7l", "aarch64"])
def test_a_32_bit_system_is_sent_to_the_64_bit_one_even_on_a_64_bit_kernel(tmp_path, machine):
    finding = check_os(System(tmp_path, machine, 32))
    assert finding.status == "failed"
    assert "64-bit Raspberry Pi OS" in finding.message


def test_a_64_bit_pi_passes_by_name(pi):
    put(pi, "proc/device-tree/model", "Raspberry Pi 4 Model B Rev 1.4\0")
    assert check_os(pi).message == "64-bit, on Raspberry Pi 4 Model B Rev 1.4."


@pytest.mark.parametrize("settings", ["boot/firmware/cmdline.txt", "boot/cmdline.txt"])
@pytest.mark.parametrize("name", ["serial0", "ttyS0"])
def test_a_login_console_on_the_sensors_port_is_named_with_its_fix(pi, settings, name):
    put(pi, settings, STOCK_CMDLINE)
    finding = check_console(pi, [port(pi, name)])
    assert finding.status == "failed"
    assert "raspi-config" in finding.commands[0]


def test_a_console_that_was_turned_off_still_needs_the_reboot(pi):
    put(pi, "boot/firmware/cmdline.txt", "console=tty1 rootwait")
    put(pi, "proc/cmdline", "coherent_pool=1M console=ttyS0,115200 console=tty1")
    assert check_console(pi, [port(pi, "serial0")]).commands == ("sudo reboot",)


def test_the_stock_console_does_not_trouble_a_usb_sensor(pi):
    put(pi, "boot/firmware/cmdline.txt", STOCK_CMDLINE)
    assert check_console(pi, [port(pi, "ttyACM0")]).status == "ok"


def test_the_pi_5_debug_connector_is_told_from_the_gpio_pins(pi):
    put(pi, "proc/device-tree/model", "Raspberry Pi 5 Model B Rev 1.0\0")
    _, warning = check_ports(pi, [port(pi, "ttyAMA10"), port(pi, "ttyACM0")])
    assert "uart0-pi5" in warning.message
    put(pi, "dev/ttyAMA0")
    _, warning = check_ports(pi, [port(pi, "ttyAMA10")])
    assert warning.message.endswith("pins, use /dev/ttyAMA0.")


def test_on_a_pi_5_the_search_listens_on_the_pins(pi, monkeypatch):
    put(pi, "dev/ttyAMA0")
    put(pi, "consoles", "tty1 ttyAMA10")
    (pi.root / "dev/serial0").unlink()
    (pi.root / "dev/serial0").symlink_to("ttyAMA10")
    monkeypatch.delenv("FIELDELM_PORTS", raising=False)
    monkeypatch.setattr(listing, "comports", list)
    monkeypatch.setattr(listing, "_PI_UART", pi.root / "dev/serial0")
    monkeypatch.setattr(listing, "_CONSOLES", pi.root / "consoles")
    assert listing.system_ports() == [port(pi, "ttyAMA0")]


def plug_in(pi, properties):
    put(pi, "proc/412/comm", "ModemManager\n")
    put(pi, "sys/class/tty/ttyACM0/dev", "166:0\n")
    put(pi, "run/udev/data/c166:0", f"S:serial/by-id/usb-board\n{properties}\nG:systemd\n")
    return [port(pi, "ttyACM0")]


def test_modem_manager_gets_a_udev_rule_that_covers_this_board(pi):
    finding = check_modem_manager(pi, plug_in(pi, "E:ID_VENDOR_ID=cafe"))
    assert finding.status == "warning"
    write, _, where = finding.commands[0].partition(" | sudo tee ")
    rule = subprocess.check_output(write, shell=True, text=True, timeout=120)
    assert where == UDEV_RULE_PATH
    assert rule == udev_rule(["cafe"]) + "\n"
    assert all(part in rule for part in ("2341|", "|cafe", 'ENV{ID_MM_DEVICE_IGNORE}="1"'))


def test_modem_manager_passes_once_the_rule_applies_or_it_is_gone(pi):
    ports = plug_in(pi, "E:ID_VENDOR_ID=2341\nE:ID_MM_DEVICE_IGNORE=1")
    assert check_modem_manager(pi, ports).status == "ok"
    plug_in(pi, "E:ID_VENDOR_ID=2341")
    put(pi, "proc/412/comm", "cron\n")
    assert check_modem_manager(pi, ports).status == "ok"


class Forbidding(System):
    """Root may open anything, so a refusal has to be played."""

    def can_use(self, port):
        return False


def test_a_forbidden_port_names_the_group_to_join(pi):
    device = pi.root / "dev/ttyACM0"
    device.chmod(0o660)
    os.chown(device, -1, os.getgid() or 1)
    [finding] = check_permissions(Forbidding(pi.root), [str(device)])
    assert finding.commands == (f'sudo usermod -aG {device.group()} "$USER"',)


def test_a_port_that_no_group_may_open_is_not_blamed_on_groups(pi):
    (pi.root / "dev/ttyS0").chmod(0o620)
    [finding] = check_permissions(Forbidding(pi.root), [port(pi, "serial0")])
    assert (finding.status, finding.commands) == ("failed", ())
    assert "login console" in finding.message


@pytest.mark.parametrize(
    ("stub", "cause"),
    [
        ("import signal; signal.raise_signal(signal.SIGILL)", "illegal instruction"),
        ("import signal; signal.raise_signal(signal.SIGSEGV)", "Segmentation fault"),
        ("raise ImportError('GLIBC_2.28 not found')", "GLIBC_2.28 not found"),
    ],
)
def test_an_onnxruntime_that_kills_python_is_named_and_survived(tmp_path, monkeypatch, stub, cause):
    (tmp_path / "onnxruntime.py").write_text(stub)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)  # where a core file would go
    finding = probe_onnxruntime()
    assert finding.status == "failed"
    assert cause in finding.message
    assert sys.executable in finding.commands[0]


def test_the_fix_for_onnxruntime_needs_no_pip_where_there_is_none(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    assert runtime._reinstall("/opt/fieldelm/a/bin/python").startswith("fieldelm flash")
    assert runtime._reinstall("/home/me/.venv/bin/python").startswith("uv pip install")
