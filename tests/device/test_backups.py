"""A backup carries the whole device, and a pull never loses the better copy."""

import itertools
import json
import shutil
import stat
import tomllib

import pytest

import fieldelm
from fieldelm import FieldelmError
from tests.support.cli import fieldelm as run
from tests.support.cli import fieldelm_json, wait_for
from tests.support.commands import Pi
from tests.support.damage import fill_page
from tests.support.models import model_bytes, model_file, saved_model, saved_take, take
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
    Pi(state).push(model_bytes())
    for seed, label in enumerate(labels):
        Pi(state).teach(label, "bad_bearing", seed=seed)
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
    saved = backup / "pulled-config.toml"
    assert tomllib.loads(saved.read_text())["history_mb"] == 32

    device.pull(backup, clips=True, secrets=True)
    assert device.pull(backup)["left_out"] == []
    pulled, given = tomllib.loads(saved.read_text()), tomllib.loads(CONFIG)
    assert pulled["tuning"] == given["tuning"]
    assert pulled["actions"]["tell.me"] | {"label": []} == given["actions"]["tell.me"]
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
    lessons = backup / "lessons"
    if not is_beside_its_model:
        lessons = shutil.copytree(lessons, tmp_path / "elsewhere")
    for label, seed in itertools.product(("idle", "running"), range(2)):
        saved_take(tmp_path / "data", label, seed=seed)
    settings = {"window": 1.0, "options": {"hidden": 32}, "score": False}
    fieldelm.train([tmp_path / "data", lessons], **settings).save(tmp_path / "new.felm")
    device.push(tmp_path / "new.felm")
    assert labels(device) == ["knock", "d"]
    assert device.pull(backup)["warnings"] == []
    assert sorted(path.parent.name for path in backup.glob("lessons/*/*.csv")) == ["d", "knock"]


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
