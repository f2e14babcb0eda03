"""A Pi's life over SSH. It is one test, as each step needs the last and an install is slow."""

import json
import re
import shutil
from pathlib import Path

import pytest

from export.demo.data import NOVEL
from fieldelm import load
from tests.flash.cards import LOGIN, PASSWORD
from tests.flash.pretend_pi import next_release, pretend_pi
from tests.support.cli import fieldelm, fieldelm_json, wait_for
from tests.support.models import saved_model, saved_take, take
from tests.support.service import playing

MIGRATIONS = "ls /var/lib/fieldelm | grep -c migrated; true"
NEW_VERSION = {  # its migration leaves a mark on the store that it was given
    "edge/device/store.py": "VERSION += 1",
    "edge/device/migration.py": (
        "def _up_to_date(folder, stack, migrate=_up_to_date):\n"
        "    (folder / 'migrated').touch()\n"
        "    return migrate(folder, stack)"
    ),
}
LOSES_LESSONS = {"edge/device/store.py": "VERSION += 1; Store.entries = lambda _: []"}
CANNOT_START = {  # its message shows whether people could have taught the doomed store
    "edge/run.py": (
        "def follow(*_): raise FieldelmError(f'Mode {Path(\"/var/lib/fieldelm\").stat()[0]:o}')"
    )
}


def flash(pi, *arguments, password=PASSWORD, **options):
    options |= {"env": pi.environment, "input": f"{password}\n", "start_new_session": True}
    return fieldelm("flash", f"{LOGIN}@pi", *arguments, timeout=600, **options)


def on_pi(pi, command, user=LOGIN):
    """What a user gets who logs in, with no sudo and no --state."""
    return json.loads(pi.shell(f"umask 077; fieldelm {command} --json", user))


def holdings(pi):
    status, lessons = on_pi(pi, "status"), on_pi(pi, "lessons")["lessons"]
    return status["running"], status["model"], [lesson["id"] for lesson in lessons]


def latest_label(pi):
    return wait_for(lambda: on_pi(pi, "status")["latest"], "a label")["label"]


def pull_of_an_earlier_pi(folder, model_path):
    state, recording = f"--state={folder / 'state'}", saved_take(folder, NOVEL)
    fieldelm("push", model_path, state)
    lesson = fieldelm_json("teach", NOVEL, "--new", "--recording", recording, state)
    fieldelm("pull", "--out", folder / "pull", state)
    return folder / "pull", lesson["id"]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_pi_keeps_its_lessons_from_install_to_uninstall(tmp_path, model_path):
    pull, lesson = pull_of_an_earlier_pi(tmp_path, model_path)
    files = tmp_path / "pi"  # the Pi gets a copy, at the same path
    files.mkdir()
    second, third = saved_model(files, seed=1), saved_model(tmp_path, seed=2)
    recording = shutil.copy(saved_take(tmp_path, "idle"), files)
    with playing(take(NOVEL, seed=501), speed=1) as (player, _), pretend_pi(files) as pi:
        port = Path(player.ports["accel"].address).resolve()
        pi.shell(f"chgrp dialout {port}; chmod 660 {port}")  # as udev leaves a serial port
        nothing_changes_on_a_dry_run_or_a_wrong_password(pi)
        an_install_restores_the_pull(pi, ["--restore", pull, f"--sensor=accel={port},rate=100"])
        assert holdings(pi) == (True, load(model_path).id, [lesson])

        lessons = [lesson, *two_users_share_the_state(pi, second, recording)]
        for faults, cause in [
            (LOSES_LESSONS, "0 lessons, not .* 3 lessons"),
            (NEW_VERSION | CANNOT_START, "did not start:(?s:.*)Mode 42760"),
        ]:
            release = next_release(tmp_path / f"faulty{len(faults)}", faults)
            an_upgrade_fails(pi, release, ["--model", third, "--name", "lost"], cause)
            assert holdings(pi) == (True, second.stem, lessons)

        an_upgrade_migrates(pi, next_release(tmp_path / "next", NEW_VERSION), third)
        assert holdings(pi) == (True, third.stem, lessons)
        an_uninstall_keeps_the_state(pi)


def nothing_changes_on_a_dry_run_or_a_wrong_password(pi):
    assert "Would change: /opt/fieldelm" in flash(pi, "--dry-run").stdout
    assert "sudo refused" in flash(pi, password="marmalade", exit_code=1).stderr
    assert "not installed" in flash(pi, "--uninstall").stdout
    assert pi.shell("find /opt /var/tmp -mindepth 1; getent passwd fieldelm; true") == ""


def an_install_restores_the_pull(pi, arguments):
    done = flash(pi, *arguments, "--uart", "--i2c", "--listen", "127.0.0.1:0")
    assert on_pi(pi, "open --link")["url"] in done.stdout
    assert "Installing the libraries" in done.stderr
    assert "installed and running" in done.stdout
    assert "Reboot the Pi to turn on the UART and I2C" in done.stdout
    assert latest_label(pi) == NOVEL
    assert pi.shell("stat -c %U /proc/$(cat /run/unit.pid)") == "fieldelm"
    assert pi.shell("stat -c '%a %G' /etc/fieldelm/config.toml") == "640 fieldelm"
    assert "ID_MM_" in pi.shell("cat /etc/udev/rules.d/*fieldelm*")
    assert "enable_uart=1" in pi.shell("cat /boot/firmware/config.txt")
    assert "dtparam=i2c_arm=on" in pi.shell("cat /boot/firmware/config.txt")
    i2c = pi.shell("getent group i2c").split(":")[2]
    assert i2c in pi.shell("grep Groups /proc/$(cat /run/unit.pid)/status").split()
    assert pi.shell("ls /var/tmp") == ""


def two_users_share_the_state(pi, model, recording):
    """Returns the ids of the lessons that they teach."""
    assert "usermod -aG fieldelm" in pi.shell("fieldelm status", "neighbour", exit_code=1)
    pi.shell("usermod -aG fieldelm neighbour")
    live = on_pi(pi, f"teach {NOVEL} --next 2")
    assert on_pi(pi, f"push {model}", "neighbour")["lessons_carried"] == 2

    pi.shell("systemctl stop fieldelm.service")
    assert on_pi(pi, "rollback")["model"] != model.stem
    recorded = on_pi(pi, f"teach idle --recording {recording}", "neighbour")
    assert on_pi(pi, f"push {model}")["lessons_carried"] == 3
    pi.shell("systemctl start fieldelm.service")
    return live["id"], recorded["id"]


def an_upgrade_fails(pi, release, arguments, cause):
    system = f"readlink /opt/fieldelm/current; ls /opt/fieldelm; cat /etc/fieldelm/*; {MIGRATIONS}"
    before = pi.shell(system)
    assert re.search(cause, flash(pi, *arguments, cwd=release, exit_code=1).stderr)
    assert pi.shell(system) == before
    assert latest_label(pi) == NOVEL


def an_upgrade_migrates(pi, release, model):
    pi.shell("echo '# by the pump' >> /etc/fieldelm/config.toml")
    config = pi.shell("cat /etc/fieldelm/config.toml")
    flash(pi, "--model", model, cwd=release)
    assert pi.shell(MIGRATIONS) == "1"
    assert pi.shell("cat /etc/fieldelm/config.toml") == config
    assert pi.shell("ls /opt/fieldelm; ls -d /var/lib/fieldelm*").split() == [
        *("b", "current", "/var/lib/fieldelm")
    ]
    assert latest_label(pi) == NOVEL


def an_uninstall_keeps_the_state(pi):
    pi.shell("systemctl stop fieldelm.service")
    state = pi.shell("cksum /var/lib/fieldelm/copy1/* /etc/fieldelm/config.toml")
    assert "stay in /var/lib/fieldelm" in flash(pi, "--uninstall").stdout
    assert pi.shell("find /opt /usr/local /etc/systemd /etc/udev -name '*fieldelm*'") == ""
    assert pi.shell("cksum /var/lib/fieldelm/copy1/* /etc/fieldelm/config.toml") == state
