"""Boots an arm64 image with the released version, teaches it, cuts its power, and upgrades it.

    sudo python -m tests.flash.full_boot WORK_FOLDER [--release bookworm]

It needs qemu-system-arm, ipxe-qemu, mmdebstrap, mtools, dosfstools, fdisk, cpio and kmod. Root is
only for the owners of the image's files. The emulated console is kept in WORK_FOLDER/console.log.
With --leg upgrade, it boots the image that is there, which spares the slow install.
"""

import argparse
import json
import os
import time
from pathlib import Path

from edge.recordings import write_recording
from export.demo.data import NOVEL
from export.demo.rig import tracks_of
from export.flash.installer.layout import BOOT, PAYLOAD_FOLDER, RESULT_NAME, SUCCESS
from firmware_bridge.simulator import Player, open_virtual_port
from tests.flash import cards
from tests.flash.full_boot.disk import build_system, run
from tests.flash.full_boot.machine import PATIENCE_S, powered
from tests.support.cli import fieldelm, wait_for
from tests.support.models import take, training_data
from tests.support.released import unpack_released
from tests.support.sshd import free_port

STARTED = time.monotonic()
SENSOR = "accel=/dev/ttyUSB0,rate=100,unit=g"
FETCH_PAGE = (
    'import http.client as h; c = h.HTTPConnection("127.0.0.1"); c.request("GET", "/"); '
    "print(c.getresponse().read().decode())"
)
SPEED = 0.3  # on a busy host, the full rate leaves the emulated core no time for commands


def main(work, release, leg):
    with open_virtual_port() as port:
        if leg != "upgrade":
            install_and_teach(work / "taught", release, port)
        if leg != "install":
            upgrade(work / "taught", port)
    passed("all is well")


def upgrade(folder, port):
    """Boots the taught image, and flashes this version over SSH, with the page on port 80."""
    held, ssh_port = json.loads((folder / "holdings.json").read_text()), free_port()
    with powered(folder, port.address, ssh_port) as pi:
        check_remembers(pi, port, held)
        environment = os.environ | {"FIELDELM_SSH": let_in(pi, folder, ssh_port)}
        words = "flash", f"{cards.LOGIN}@127.0.0.1", "--listen", "0.0.0.0:80"
        print(fieldelm(*words, env=environment, timeout=PATIENCE_S).stdout)
        passed("it was upgraded over SSH")
        assert "copy1" in pi.shell("ls /var/lib/fieldelm")
        assert "This page needs its link" in pi.shell(f"python3 -c '{FETCH_PAGE}'")
        check_remembers(pi, port, held)
        check_restarts(pi)
        assert as_login_user(pi, "history")["entries"]


def let_in(pi, folder, ssh_port):
    """Gives the ssh command by which this machine reaches the login user."""
    (key := folder / "key").unlink(missing_ok=True)
    run("ssh-keygen", "-q", "-N", "", "-ted25519", "-f", key)
    home, public = f"/home/{cards.LOGIN}", key.with_suffix(".pub").read_text().strip()
    pi.shell(f"mkdir -p {home}/.ssh; echo {public} > {home}/.ssh/authorized_keys")
    pi.shell(f"echo '{cards.LOGIN} ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/rig")
    pi.shell("n=$(ls /sys/class/net | grep -v lo); ip link set $n up; ip a add 10.0.2.15/24 dev $n")
    pi.shell("systemctl start ssh")
    trust = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ConnectTimeout=300"
    return f"ssh -F /dev/null -p {ssh_port} -i {key} {trust} -o ServerAliveInterval=300"


def install_and_teach(folder, release, port):
    """Leaves the image of a device on the released version, and a note of what it holds."""
    flash_image(folder, release)
    if release == "bookworm":
        with powered(folder, port.address) as pi:
            pi.process.wait(PATIENCE_S)
        passed("firstrun.sh ran, and rebooted")
    with powered(folder, port.address) as pi:
        check_install(pi)
        teach(pi, port)
        (folder / "holdings.json").write_text(json.dumps(holdings(pi)))
    passed("the power is cut")


def flash_image(folder, release):
    folder.mkdir(parents=True)
    card, image, model = cards.imager_card(release), folder / "pi.img", folder / "motor.felm"
    build_system(release, card, folder)
    for number, recording in enumerate(training_data()):
        write_recording(folder / "data", recording, f"take{number}")
    released = {"cwd": unpack_released(folder / "released"), "timeout": PATIENCE_S}
    small = "--window=1", "--option=hidden=96", "--no-score"
    fieldelm("train", folder / "data", "--out", model, *small, **released)
    print(fieldelm("flash", image, "--model", model, "--sensor", SENSOR, **released).stdout)
    flashed = {name: cards.mtools("mtype", image, f"::{name}").decode() for name in card}
    cards.put_in_image(image, cards.after_initramfs(flashed))
    passed("the released version flashed the image")


def holdings(pi):
    lessons = as_login_user(pi, "lessons")["lessons"]
    return [as_login_user(pi, "status")["model"], [[each["id"], each["label"]] for each in lessons]]


def check_install(pi):
    result = f"{BOOT}/{RESULT_NAME}"
    pi.shell(f"until grep -qsE '^(OK|FAILED):' {result}; do sleep 5; done")
    print(outcome := pi.shell(f"cat {result}"))
    assert f"\n{SUCCESS}" in outcome
    pi.shell(f"while [ -e {BOOT}/{PAYLOAD_FOLDER} ]; do sleep 1; done")
    await_service(pi)
    assert pi.shell("ls /sys/class/net") == "lo"
    assert pi.shell("cat /etc/hostname") == "shed"
    assert (setting(pi, "User"), setting(pi, "WatchdogUSec")) == ("fieldelm", "1min")
    assert int(pi.shell("cat /sys/fs/cgroup/system.slice/fieldelm.service/memory.max")) < 400e6
    passed("it installed with no network, and kept Imager's settings")


def teach(pi, port):
    with showing("unbalanced", port) as player:
        await_label(pi, "unbalanced")
        as_login_user(pi, "teach unbalanced --next 2", tries=5)
        player.change(tracks_of(take(NOVEL, 30)))
        as_login_user(pi, f"teach {NOVEL} --new --next 4", tries=5)
        await_label(pi, NOVEL)
    assert setting(pi, "NRestarts") == "0"


def check_remembers(pi, port, held):
    await_service(pi)
    assert holdings(pi) == held
    with showing(NOVEL, port):
        await_label(pi, NOVEL)
    passed("it still has its model and its lessons")


def check_restarts(pi):
    pid = setting(pi, "MainPID")
    pi.shell(f"kill -STOP {pid}; while kill -0 {pid} 2>/dev/null; do sleep 5; done")
    await_service(pi)
    assert setting(pi, "NRestarts") == "1"
    passed("the watchdog restarted a frozen service")


def showing(label, port):
    return Player({"accel": port}, tracks_of(take(label, 30, seed=501)), speed=SPEED, loop=True)


def await_service(pi):
    pi.shell("until systemctl -q is-active fieldelm; do sleep 5; done")


def await_label(pi, label):
    def seen():
        return (as_login_user(pi, "status")["latest"] or {}).get("label") == label

    wait_for(seen, label, timeout=300)
    passed(f"it reads {label} from the USB serial port")


def setting(pi, name):
    return pi.shell(f"systemctl show --value --property={name} fieldelm")


def as_login_user(pi, command, tries=1):
    """On a busy host the emulator stalls, and the service takes that for a silent sensor."""
    user = f"setpriv --reuid={cards.LOGIN} --regid=users --init-groups --reset-env"
    attempts = [f"{user} fieldelm {command} --json 2>/tmp/said"] * tries
    return json.loads(pi.shell(" || ".join([*attempts, "{ cat /tmp/said; false; }"])))


def passed(step):
    print(f"[{time.monotonic() - STARTED:4.0f} s] {step}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("--release", choices=["trixie", "bookworm"], default="trixie")
    parser.add_argument("--leg", choices=["install", "upgrade"], help="Default: both.")
    main(**vars(parser.parse_args()))
