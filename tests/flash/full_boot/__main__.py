"""Boots a flashed Debian arm64 image, teaches it, cuts its power, and looks for the lesson.

    sudo python -m tests.flash.full_boot WORK_FOLDER [--release bookworm] [--upgrade]

It needs qemu-system-arm, mmdebstrap, mtools, dosfstools, fdisk, cpio and kmod. Root is only for
the owners of the image's files. The emulated console is kept in WORK_FOLDER/console.log.
"""

import argparse
import json
import os
import time
from pathlib import Path

from export.demo.data import NOVEL
from export.demo.rig import tracks_of
from export.flash.installer.layout import BOOT, PAYLOAD_FOLDER, RESULT_NAME, SUCCESS
from firmware_bridge.simulator import Player, open_virtual_port
from tests.flash import cards
from tests.flash.full_boot.disk import build_system, run
from tests.flash.full_boot.machine import PATIENCE_S, powered
from tests.support.cli import fieldelm, wait_for
from tests.support.models import saved_model, take
from tests.support.sshd import free_port

STARTED = time.monotonic()
SENSOR = "accel=/dev/ttyUSB0,rate=100,unit=g"


def main(work, release, upgrade):
    work.mkdir(parents=True)
    flash_image(work, release)
    with open_virtual_port() as port:
        if release == "bookworm":
            with powered(work, port.address) as pi:
                pi.process.wait(PATIENCE_S)
            passed("firstrun.sh ran, and rebooted")
        with powered(work, port.address) as pi:
            check_install(pi)
            lesson = teach(pi, port)
        passed("the power is cut")
        ssh_port = free_port() if upgrade else None
        with powered(work, port.address, ssh_port) as pi:
            check_remembers(pi, port, lesson)
            check_restarts(pi)
            if upgrade:
                upgrade_over_ssh(work, ssh_port)
                check_remembers(pi, port, lesson)
    passed("all is well")


def flash_image(work, release):
    run("ssh-keygen", "-q", "-N", "", "-ted25519", "-f", work / "key")
    card, image = (
        cards.imager_card(release, (work / "key.pub").read_text().strip()),
        work / "pi.img",
    )
    build_system(release, card, work)
    print(fieldelm("flash", image, "--model", saved_model(work), "--sensor", SENSOR).stdout)
    flashed = {name: cards.mtools("mtype", image, f"::{name}").decode() for name in card}
    cards.put_in_image(image, cards.after_initramfs(flashed))
    passed("the image is flashed")


def check_install(pi):
    result = f"{BOOT}/{RESULT_NAME}"
    pi.shell(f"until grep -qsE '^(OK|FAILED):' {result}; do sleep 10; done")
    print(outcome := pi.shell(f"cat {result}"))
    assert f"\n{SUCCESS}" in outcome
    pi.shell(f"while [ -e {BOOT}/{PAYLOAD_FOLDER} ]; do sleep 1; done")
    assert pi.shell("ls /sys/class/net") == "lo"
    assert pi.shell("cat /etc/hostname") == "shed"
    assert (setting(pi, "User"), setting(pi, "WatchdogUSec")) == ("fieldelm", "1min")
    assert int(pi.shell("cat /sys/fs/cgroup/system.slice/fieldelm.service/memory.max")) < 400e6
    passed("it installed with no network, and kept Imager's settings")


def teach(pi, port):
    with showing("unbalanced", port) as player:
        await_label(pi, "unbalanced")
        player.change(tracks_of(take(NOVEL, 30)))
        lesson = as_login_user(pi, f"teach {NOVEL} --new --next 6")["id"]
        await_label(pi, NOVEL)
    assert setting(pi, "NRestarts") == "0"
    return lesson


def check_remembers(pi, port, lesson):
    await_service(pi)
    assert [each["id"] for each in as_login_user(pi, "lessons")["lessons"]] == [lesson]
    with showing(NOVEL, port):
        await_label(pi, NOVEL)
    passed("it still has its lesson")


def check_restarts(pi):
    pid = setting(pi, "MainPID")
    pi.shell(f"kill -STOP {pid}; while kill -0 {pid} 2>/dev/null; do sleep 5; done")
    await_service(pi)
    assert setting(pi, "NRestarts") == "1"
    passed("the watchdog restarted a frozen service")


def upgrade_over_ssh(work, port):
    ssh = (
        f"ssh -F none -p {port} -i {work / 'key'} -o UserKnownHostsFile={work / 'known_hosts'} "
        "-o StrictHostKeyChecking=accept-new -o ConnectTimeout=300 -o ServerAliveInterval=300"
    )
    typed = {"input": f"{cards.PASSWORD}\n", "start_new_session": True, "timeout": PATIENCE_S}
    environment = os.environ | {"FIELDELM_SSH": ssh}
    print(fieldelm("flash", f"{cards.LOGIN}@127.0.0.1", env=environment, **typed).stdout)
    passed("it was upgraded over SSH")


def showing(label, port):
    return Player({"accel": port}, tracks_of(take(label, 30, seed=501)), loop=True)


def await_service(pi):
    pi.shell("until systemctl -q is-active fieldelm; do sleep 10; done")


def await_label(pi, label):
    def seen():
        return (as_login_user(pi, "status")["latest"] or {}).get("label") == label

    wait_for(seen, label, timeout=300)
    passed(f"it reads {label} from the USB serial port")


def setting(pi, name):
    return pi.shell(f"systemctl show --value --property={name} fieldelm")


def as_login_user(pi, command):
    user = f"setpriv --reuid={cards.LOGIN} --regid=users --init-groups --reset-env"
    quietly = "2>/tmp/said || { cat /tmp/said; false; }"
    return json.loads(pi.shell(f"{user} fieldelm {command} --json {quietly}"))


def passed(step):
    print(f"[{time.monotonic() - STARTED:4.0f} s] {step}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", type=lambda text: Path(text).resolve(), help="a new folder")
    parser.add_argument("--release", choices=["trixie", "bookworm"], default="trixie")
    parser.add_argument("--upgrade", action="store_true", help="then upgrade it over SSH")
    main(**vars(parser.parse_args()))
