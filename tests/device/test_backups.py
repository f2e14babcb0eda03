"""A backup carries the whole device, and a pull never loses the better copy."""

import json
import shutil
import stat
import tomllib

import pytest

import fieldelm
from edge.client import LocalDevice
from edge.config import read_config
from edge.model.archive import pack_model
from edge.model.carrying import backups_in, carrying
from edge.model.lesson import Lesson, pack_signals
from edge.protocol.lessons import Given, Merge, Push, Teach
from edge.recordings import read_recordings
from firmware_bridge.errors import FieldelmError
from tests.support.cli import fieldelm as run
from tests.support.cli import fieldelm_json, wait_for
from tests.support.damage import fill_page
from tests.support.models import model_bytes, model_file, saved_model, take
from tests.support.service import RunningService, playing

CONFIG = """
history_mb = 32
[tuning]
sensitivity = { "né w" = 2.0 }
[actions."tell.me"]
on = "outage"
label = []
run = ["true", "hunter2"]
"""


def taught_device(state, *labels):
    LocalDevice(state).call(Push(model_bytes()))
    for seed, label in enumerate(labels):
        source = Given(pack_signals(take("bad_bearing", 4, seed)))
        LocalDevice(state).call(Teach(label, source, new=True))
    return fieldelm.connect(state)


def labels(device):
    return [lesson["label"] for lesson in device.lessons()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_history_and_settings_come_back_and_secrets_only_when_asked(tmp_path):
    state, backup, config = tmp_path / "state", tmp_path / "backup", tmp_path / "config.toml"
    config.write_text(CONFIG)
    device, options = (
        fieldelm.connect(state),
        ["--model", saved_model(tmp_path), "--config", config],
    )
    with playing(take("bad_bearing", 30)) as (_, sensors), RunningService(state, options + sensors):
        wait_for(lambda: device.review()["clips"], "a clip")
    assert "actions.tell.me" in run("pull", "--out", backup, "--state", state).stdout
    assert not any(b"hunter2" in x or "clips" in path.name for path, x in contents(backup).items())
    assert tomllib.loads((saved := backup / "pulled-config.toml").read_text())["history_mb"] == 32

    device.pull(backup, clips=True, secrets=True)
    assert device.pull(backup)["left_out"] == []
    assert read_config(saved).actions == read_config(config).actions
    assert read_config(saved).tuning == read_config(config).tuning
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600

    run("restore", backup, "--state", tmp_path / "card")
    card = fieldelm.connect(tmp_path / "card")
    assert card.history()["entries"] == device.history()["entries"] != []
    assert card.review()["clips"] == device.review()["clips"]
    assert card.pull(backup)["warnings"] == []


@pytest.mark.parametrize("other", ["empty", "same model"])
def test_another_device_cannot_be_pulled_into_a_backup(tmp_path, other):
    taught_device(tmp_path / "first", "rattle").pull(backup := tmp_path / "backup")
    (tmp_path / "other").mkdir()
    if other == "same model":
        taught_device(tmp_path / "other")
    before = contents(backup)
    with pytest.raises(FieldelmError, match="another device"):
        fieldelm.connect(tmp_path / "other").pull(backup)
    assert contents(backup) == before


def test_a_backup_keeps_the_lessons_that_its_device_has_lost(tmp_path):
    device = taught_device(tmp_path / "state", "rattle")
    device.pull(backup := tmp_path / "backup")
    for path in tmp_path.glob("state/copy*/lessons-*"):
        fill_page(path, 0.5)
    saved = device.pull(backup)
    assert (labels(device), saved["lessons"]) == ([], 1)
    assert "fieldelm restore" in saved["warnings"][-1]
    run("restore", backup, "--state", tmp_path / "state")
    assert labels(device) == ["rattle"]


def test_a_release_does_not_bring_an_undone_lesson_back_to_a_restored_card(tmp_path):
    device = taught_device(tmp_path / "state", "running")
    device.pull(backup := tmp_path / "backup")
    release = shutil.copy(backup / "model.felm", tmp_path / "release.felm")
    device.undo(device.lessons()[0]["id"])
    device.pull(backup)
    assert not list(backup.glob("lessons/*/*"))
    run("restore", backup, "--state", tmp_path / "card")
    assert fieldelm.connect(tmp_path / "card").push(release)["lessons_carried"] == 0


@pytest.mark.parametrize("is_beside_its_model", [True, False])
def test_a_label_corrected_in_a_pulled_file_reaches_the_device(tmp_path, is_beside_its_model):
    device = taught_device(tmp_path / "state", "a", "b")
    device.rename("b", "c")
    device.pull(backup := tmp_path / "backup")
    (backup / "lessons/a").rename(backup / "lessons/knock")
    assert "is 'knock' here, and still 'a'" in device.pull(backup)["warnings"][0]
    device.rename("c", "d")
    found = read_recordings(backup / "lessons")
    taught = [Lesson.of(x.label, x.signals, x.lesson_id) for x in found]
    backups = backups_in([backup / "lessons"]) if is_beside_its_model else []
    file = pack_model(carrying(model_file(seed=1), taught, backups))
    LocalDevice(tmp_path / "state").call(Merge(file))
    assert labels(device) == ["knock", "d"]
    assert device.pull(backup)["warnings"] == []
    assert sorted(x.label for x in read_recordings(backup / "lessons")) == ["d", "knock"]


def test_sharing_goes_on_past_a_device_that_is_away(tmp_path):
    first, second = taught_device(tmp_path / "a", "ratle"), taught_device(tmp_path / "b", "ratle")
    first.rename("ratle", "rattle")
    states = [f"--state={tmp_path / name}" for name in ("a", "away", "b")]
    *shared, away = json.loads(run("share", *states, "--json", exit_code=3).stdout)["devices"]
    assert "There is no device" in away["error"]
    assert shared[0]["knowledge"] == shared[1]["knowledge"]
    assert labels(first) == labels(second) == ["rattle", "rattle"]
    (tmp_path / "away").mkdir()
    again = fieldelm_json("share", *states)["devices"]
    assert [x["lessons_gained"] for x in again] == [0, 2, 0]
    assert {x["model"] for x in again} == {model_file().id}
