"""Boot partitions and images, through the command line."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from contextlib import suppress
from types import SimpleNamespace

import pytest
import yaml

from edge.config import read_config
from edge.fleet.broker import parse_broker
from export.flash.hooks import BOOT_COMMAND
from export.flash.installer.layout import CONFIG, read_plan
from export.flash.settings import updated_config
from export.flash.volumes import Folder
from export.fleet.keys import public_key
from firmware_bridge.sources.listing import PINS_MARKER
from tests.flash import cards
from tests.support.cli import fieldelm, fieldelm_json
from tests.support.commands import run
from tests.support.needs import need_program

pytestmark = pytest.mark.usefixtures("cached_wheels")
PYTHONS = {"bookworm": "3.11", "trixie": "3.13"}


def flash(target, *options):
    return SimpleNamespace(**json.loads(run("flash", target, *options, "--json").stdout))


def refusal(target):
    return run("flash", target, exit_code=1).stderr


def is_within(part, whole):
    rest = iter(whole)
    return all(item in rest for item in part)


@pytest.mark.parametrize("make", [cards.stock_card, cards.imager_card])
@pytest.mark.parametrize("release", PYTHONS)
def test_a_card_keeps_its_settings_and_gains_the_hook(tmp_path, release, make):
    before = make(release)
    report = flash(cards.write_folder(tmp_path, before))
    after = cards.read_folder(tmp_path)

    for name, text in before.items():
        separator = None if name == "cmdline.txt" else "\n"
        assert is_within(text.split(separator), after[name].decode().split(separator)), name
        assert name in report.changes or after[name] == text.encode()
    assert after["cmdline.txt"].count(b"\n") == 1
    if release == "trixie":
        settings = yaml.safe_load(before["user-data"]) or {}
        assert yaml.safe_load(after["user-data"]) == settings | {"bootcmd": [BOOT_COMMAND]}
        assert "firstrun.sh" not in after
    else:
        assert after["cmdline.txt"].endswith(f" {cards.RUN_ONCE}\n".encode())
        assert after["cmdline.txt"].count(b"systemd.run=") == 1
        texts = {name: after[name].decode() for name in ("cmdline.txt", "firstrun.sh")}
        assert "/fieldelm-setup/hook.sh" in cards.after_initramfs(texts)["firstrun.sh"]

    wheels = json.loads(after["fieldelm-setup/plan.json"])["wheels"]
    assert list(wheels) == report.python == [PYTHONS[release]]
    assert all(f"fieldelm-setup/{name}" in after for name in wheels[PYTHONS[release]])
    assert sum(map(len, after.values())) < report.size_bytes

    assert flash(tmp_path).changes == ["fieldelm-setup/"]
    assert cards.read_folder(tmp_path) == after


def test_the_model_and_the_settings_land_and_a_second_flash_replaces_them(tmp_path, model_path):
    card = cards.write_folder(tmp_path / "boot fs", cards.imager_card("trixie"))
    sensor, name = "accel=/dev/ttyAMA0,rate=100", "pump-1"
    done = fieldelm("flash", card, "--model", model_path, "--sensor", sensor, "--uart")
    assert "Writing to the boot partition" in done.stderr
    assert "fieldelm-result.txt" in done.stdout
    assert (card / "fieldelm-setup/model.felm").read_bytes() == model_path.read_bytes()
    assert tomllib.loads((card / "fieldelm-setup/config.toml").read_text()) == {"sensors": [sensor]}
    assert "enable_uart=1" in (card / "config.txt").read_text()

    assert fieldelm_json("flash", card, "--name", name)["model"] is None
    assert not (card / "fieldelm-setup/model.felm").exists()
    assert tomllib.loads((card / "fieldelm-setup/config.toml").read_text()) == {"name": name}


def test_a_broker_brings_this_computers_key_password_and_certificate(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("FIELDELM_MQTT_PASSWORD", 'Süd/"1"')
    new = ["req", "-x509", "-newkey", "ed25519", "-noenc", "-subj", "/CN=ca", "-keyout", "key"]
    authority = subprocess.check_output(
        [need_program("openssl", "openssl"), *new], cwd=tmp_path, timeout=120
    )
    (tmp_path / "my ca").write_bytes(authority)
    card = cards.write_folder(tmp_path / "boot", cards.stock_card("trixie"))
    done = fieldelm("flash", card, "--mqtt", "mqtts://pi@broker/shed?ca=my ca", cwd=tmp_path)
    assert "Süd" not in done.stdout + done.stderr

    monkeypatch.delenv("FIELDELM_MQTT_PASSWORD")
    config = read_config(card / "fieldelm-setup/config.toml")
    broker = parse_broker(config.mqtt)
    assert config.fleet_key == public_key()
    assert (broker.user, broker.password, broker.topics.prefix) == ("pi", 'Süd/"1"', "shed")
    assert broker.tls == {"ca": "/etc/fieldelm/mqtt-ca.pem"}
    assert (card / "fieldelm-setup/mqtt-ca.pem").read_bytes() == authority


@pytest.mark.parametrize(
    ("files", "host"),
    [
        (cards.imager_card("bookworm"), "shed"),
        (cards.imager_card("trixie"), "shed"),
        (cards.stock_card("trixie"), "raspberrypi"),
    ],
    ids=["script", "cloud-init", "unnamed"],
)
def test_the_printed_link_is_the_one_that_the_pi_will_serve(tmp_path, files, host):
    done = fieldelm("flash", cards.write_folder(tmp_path, files), "--listen", "0.0.0.0:8080")
    token = read_config(tmp_path / "fieldelm-setup/config.toml").page_token
    assert f"http://{host}.local:8080/?token={token}\n" in done.stdout
    assert (len(token), "\N{FULL BLOCK}" in done.stderr) == (32, True)


def test_a_notification_joins_the_pis_actions_and_stays_secret(tmp_path):
    card, url = cards.write_folder(tmp_path, cards.stock_card("trixie")), "ntfys://ntfy.sh/s3cret"
    payload, installed = card / "fieldelm-setup", tmp_path / "installed.toml"
    installed.write_text('[actions.siren]\non = "alarm"\npin = 17\n')
    done = fieldelm("flash", card, "--notify", url, "--daily", "08:00")
    assert "s3cret" not in done.stdout + done.stderr + (payload / "plan.json").read_text()
    installed.write_text(updated_config(installed, payload))
    siren, notify = read_config(installed).actions.values()
    assert (siren.pin, notify.url, notify.daily) == (17, url, "08:00")

    fieldelm("flash", card, "--notify", "")
    installed.write_text(updated_config(installed, payload))
    assert list(read_config(installed).actions) == ["siren"]


def test_a_backup_brings_its_model_history_and_settings(tmp_path, model_path):
    card = cards.write_folder(tmp_path / "boot", cards.stock_card("trixie"))
    settings = 'name = "pump"\ngroup = "old"\n[actions.siren]\non = "alarm"\npin = 17\n'
    facts = json.dumps({"left_out": ["actions.notify", "mqtt", "page_token"]})
    files = {"pulled-config.toml": settings, "device.json": facts}
    backup = cards.write_folder(tmp_path / "backup", files)
    cards.write_folder(backup / "history", {"log.sqlite": "the log"})
    shutil.copy(model_path, backup / "model.felm")
    before = cards.read_folder(card)
    said = run("flash", card, "--restore", backup, exit_code=2).stderr
    assert "lacks actions.notify, mqtt, so alarms may reach nobody" in said
    assert "Give --notify URL and --mqtt URL" in said
    assert cards.read_folder(card) == before

    given = "--restore", backup, "--group=new", "--notify=ntfys://ntfy.sh/a"
    assert "lacks mqtt," in fieldelm("flash", card, *given, "--without-secrets").stderr
    config = read_config(card / "fieldelm-setup/config.toml")
    assert (config.name, config.group, list(config.actions)) == ("pump", "new", ["siren", "notify"])
    carried = cards.read_folder(card / "fieldelm-setup/backup")
    assert carried | {"pulled-config.toml": settings.encode()} == cards.read_folder(backup)


def test_i2c_alone_sets_up_the_sensor_program_but_takes_no_actions_pin(tmp_path):
    card = cards.write_folder(tmp_path / "boot", cards.stock_card("trixie"))
    (tmp_path / "siren.toml").write_text('[actions.siren]\non = "alarm"\npin = 24\n')
    assert "GPIO 24" in fieldelm("flash", card, "--i2c", "--config", tmp_path / "siren.toml").stderr
    lines = (card / "config.txt").read_text().splitlines()
    assert {"dtparam=i2c_arm=on", "dtoverlay=w1-gpio"} <= set(lines)
    assert not [line for line in lines if "i2c-gpio" in line]
    assert read_plan(card / "fieldelm-setup").config_files == [PINS_MARKER.name]
    assert CONFIG.with_name(PINS_MARKER.name) == PINS_MARKER


def test_a_dry_run_changes_and_downloads_nothing(tmp_path):
    card = cards.write_folder(tmp_path / "boot", cards.imager_card("bookworm"))
    before, cache = cards.read_folder(card), tmp_path / "cache"
    result = fieldelm_json(
        "flash", card, "--dry-run", env=os.environ | {"XDG_CACHE_HOME": str(cache)}
    )
    assert result["dry_run"]
    assert result["changes"] == ["fieldelm-setup/", "firstrun.sh", "cmdline.txt"]
    assert cards.read_folder(card) == before
    assert not cache.exists()


@pytest.mark.parametrize(
    ("changes", "pythons", "hook"),
    [
        ({"issue.txt": "Raspberry Pi reference 2026-04-13"}, ["3.11"], "firstrun.sh"),
        ({"issue.txt": "", "cmdline.txt": "rootwait resize"}, ["3.13"], "firstrun.sh"),
        ({"issue.txt": "", "cmdline.txt": cards.RUN_ONCE}, ["3.11", "3.13"], "firstrun.sh"),
        ({"user-data": "#cloud-config"}, ["3.11", "3.13"], "firstrun.sh"),
    ],
    ids=["late Bookworm", "Trixie before cloud-init", "no sign", "conflicting signs"],
)
def test_the_release_is_told_by_its_signs(tmp_path, changes, pythons, hook):
    report = flash(
        cards.write_folder(tmp_path, cards.stock_card("bookworm") | changes), "--dry-run"
    )
    assert report.python == pythons
    assert hook in report.changes


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"cmdline.txt": None}, "not a boot partition"),
        ({"kernel8.img": None, "kernel_2712.img": None, "vmlinuz": ""}, "not a boot partition"),
        ({"kernel7l.img": ""}, "32-bit system.*needs the 64-bit Raspberry Pi OS"),
        ({"config.txt": "[all]\narm_64bit=0\n"}, "32-bit system"),
        ({"issue.txt": "Raspberry Pi reference 2023-05-03"}, "older than Bookworm"),
        ({"cmdline.txt": cards.KERNEL_LINE}, "already booted.*USER@HOST"),
        ({"fieldelm-result.txt": "[5/5] Starting\nOK: running"}, "already booted"),
        ({"user-data": "#cloud-config\na: [b"}, "not valid YAML"),
    ],
)
def test_a_card_that_cannot_work_is_left_untouched(tmp_path, changes, cause):
    files = cards.imager_card("trixie") | changes
    cards.write_folder(tmp_path, {name: text for name, text in files.items() if text is not None})
    before = cards.read_folder(tmp_path)
    assert re.search(cause, refusal(tmp_path))
    assert cards.read_folder(tmp_path) == before


def test_a_booted_card_is_taken_after_a_failed_setup_or_on_the_users_word(tmp_path):
    card = cards.stock_card("trixie")
    cards.write_folder(tmp_path, card | cards.after_initramfs(card))
    assert flash(tmp_path, "--dry-run", "--unbooted").python == ["3.13"]
    (tmp_path / "fieldelm-result.txt").write_text("FAILED: model.felm is missing or damaged.")
    assert flash(tmp_path, "--dry-run").python == ["3.13"]


@pytest.mark.parametrize(
    ("arguments", "exit_code", "cause"),
    [
        (["--model", "broken.felm"], 4, "damaged"),
        (["--restore", "."], 1, "fieldelm pull"),
        (["--sensor", "accel"], 2, "NAME=PORT"),
        (["--sensor", "accel=COM3"], 2, "/dev/ttyUSB0"),
        (["--listen", "everywhere"], 2, "HOST:PORT"),
        (["--mqtt", "http://broker"], 2, "mqtt://"),
        (["--mqtt", "mqtts://broker?ca=broken.felm"], 2, "PEM"),
        (["--name", "pump/1"], 2, "--name"),
        (["--notify", "nosuch://a/s3cret"], 2, "Apprise"),
        (["--daily", "08:00"], 2, "--notify"),
        (["--uninstall"], 2, "USER@HOST"),
    ],
)
def test_bad_options_are_refused_before_any_change(tmp_path, arguments, exit_code, cause):
    cards.write_folder(tmp_path / "boot", cards.stock_card("trixie"))
    (tmp_path / "broken.felm").write_bytes(b"PK half a file")
    before = cards.read_folder(tmp_path)
    assert cause in fieldelm("flash", "boot", *arguments, exit_code=exit_code, cwd=tmp_path).stderr
    assert cards.read_folder(tmp_path) == before


@pytest.mark.parametrize(
    ("target", "cause"),
    [(os.devnull, "raw device"), (r"\\.\PhysicalDrive9", "raw device"), ("botfs", "no folder")],
)
def test_what_is_no_folder_or_image_is_refused(target, cause):
    assert cause in refusal(target)


@pytest.mark.parametrize("release", PYTHONS)
def test_an_image_gets_what_a_card_gets_also_when_nearly_full(tmp_path, release):
    card, image = cards.imager_card(release), tmp_path / "pi os.img"
    cards.write_image(image, card, boot_mib=80)  # no room for two payloads
    assert flash(image).kind == "image"
    flash(image)
    flash(cards.write_folder(tmp_path / "card", card))

    (tmp_path / "read").mkdir()
    cards.mtools("mcopy", image, "-s", "::*", tmp_path / "read")
    assert cards.read_folder(tmp_path / "read") == cards.read_folder(tmp_path / "card")
    with image.open("rb") as whole, (tmp_path / "fat").open("wb") as partition:
        whole.seek(cards.BOOT_OFFSET)
        shutil.copyfileobj(whole, partition)
    subprocess.run(
        [need_program("fsck.vfat", "dosfstools"), "-n", tmp_path / "fat"], check=True, timeout=120
    )


def test_an_image_that_is_full_cut_short_or_compressed_is_left_untouched(tmp_path):
    image = tmp_path / "pi.img"
    cards.write_image(image, cards.stock_card("trixie"), boot_mib=40)
    whole = image.read_bytes()
    for contents, cause in [
        (whole, r"Too little space.*\d\d MB are needed and 41 MB are free"),
        (whole[:-512], "cut short"),
        (b"\xfd7zXZ\0", "unpack it"),
    ]:
        image.write_bytes(contents)
        assert re.search(cause, refusal(image))
        assert image.read_bytes() == contents


def test_a_folder_is_removed_though_macos_takes_each_files_twin_with_it(tmp_path, monkeypatch):
    (tmp_path / "setup").mkdir()
    for name in ("a", "._a", "b", "._b"):
        (tmp_path / "setup" / name).touch()
    unlink = os.unlink

    def as_macos(name, *, dir_fd=None):
        unlink(name, dir_fd=dir_fd)
        with suppress(FileNotFoundError):
            unlink(name[2:] if name.startswith("._") else f"._{name}", dir_fd=dir_fd)

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", as_macos)
        Folder(tmp_path).remove_folder("setup")
    assert not (tmp_path / "setup").exists()
