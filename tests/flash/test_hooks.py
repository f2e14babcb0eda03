import subprocess

import pytest
import yaml

from export.flash.boot_settings import Buses, boot_edits
from export.flash.hooks import BOOT_COMMAND, hooked_script, hooked_user_data
from fieldelm import FieldelmError
from tests.flash import cards


@pytest.mark.parametrize(
    "text",
    [
        "",
        "#cloud-config",
        "#cloud-config\r\nhostname: shed\r\n",
        "\N{BYTE ORDER MARK}#cloud-config\nhostname: shed\n",
        "#cloud-config\n  hostname: indented\n",
        "#cloud-config\n{hostname: flow}\n",
        "#cloud-config\n---\nhostname: shed\n...\n",
        "#cloud-config\nbootcmd:\nhostname: shed\n",
        "#cloud-config\nbootcmd:\n- [echo, café]\n- ls\nruncmd: [reboot]\n",
        "#cloud-config\nwrite_files:\n- path: /x\n  permissions: '0600'\n  content: |+\n    text\n",
    ],
)
def test_user_data_gains_our_command_and_keeps_its_meaning(text):
    before = yaml.safe_load(text) or {}
    hooked = hooked_user_data(text)
    assert hooked.startswith("#cloud-config")
    commands = [*(before.get("bootcmd") or []), BOOT_COMMAND]
    assert yaml.safe_load(hooked) == before | {"bootcmd": commands}
    assert hooked_user_data(hooked) == hooked


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#cloud-config\nusers:\n\t- passwd: hunter2\n", "not valid YAML at line 3"),
        ("#!/bin/sh\necho hello\n", "not a #cloud-config file"),
        ("#cloud-config\n- a list\n", "not a #cloud-config file"),
        ("#cloud-config\nbootcmd: ls\n", "bootcmd is not a list"),
    ],
)
def test_user_data_that_cannot_be_extended_is_refused(text, cause):
    with pytest.raises(FieldelmError, match=cause) as refusal:
        hooked_user_data(text)
    assert "hunter2" not in str(refusal.value)


def test_our_own_first_run_script_calls_the_hook_and_clears_itself_away(tmp_path):
    cmdline = f"{cards.KERNEL_LINE} {cards.RUN_ONCE}\n"
    cards.write_folder(tmp_path, {"firstrun.sh": hooked_script(""), "cmdline.txt": cmdline})
    cards.write_folder(tmp_path / "fieldelm-setup", {"hook.sh": "echo called; exit 1"})
    assert subprocess.check_output(["sh", tmp_path / "firstrun.sh"], timeout=120) == b"called\n"
    assert not (tmp_path / "firstrun.sh").exists()
    assert (tmp_path / "cmdline.txt").read_text() == f"{cards.KERNEL_LINE}\n"


def test_the_memory_controller_outlives_imagers_clean_up():
    edited = boot_edits(cards.imager_card("bookworm").get, Buses())["cmdline.txt"]
    kept, _, _ = edited.partition(" systemd.run")
    assert "cgroup_enable=memory" in kept.split()


def test_a_line_that_lacks_nothing_is_left_as_typed():
    card = {"config.txt": "", "cmdline.txt": "rootwait  cgroup_enable=memory"}
    assert boot_edits(card.get, Buses()) == card


def test_the_uart_is_freed_of_the_console_only_on_request():
    card = cards.stock_card("trixie")
    plain, uart = boot_edits(card.get, Buses()), boot_edits(card.get, Buses(uart=True))
    assert "console=serial0,115200" in plain["cmdline.txt"]
    assert plain["config.txt"] == card["config.txt"]
    assert [word for word in uart["cmdline.txt"].split() if "console" in word] == ["console=tty1"]
    assert uart["config.txt"].startswith(card["config.txt"])
    assert "[pi4]\nenable_uart=1\n" in uart["config.txt"]
    assert uart["config.txt"].endswith("[all]\n")
    assert boot_edits(uart.get, Buses(uart=True)) == uart
