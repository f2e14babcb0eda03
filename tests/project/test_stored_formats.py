"""What the first formats stored must open whole in every later release.

The files in version_1 came from the demo's simulated motor. Never write them again.
"""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest

import fieldelm
from edge.recordings import read_recordings
from tests.support.cli import fieldelm as run
from tests.support.cli import fieldelm_json, fieldelm_lines
from tests.support.commands import command
from tests.support.models import saved_take
from tests.support.released import FIRST, LATEST, program_in, unpack_released

STORED = Path(__file__).parent / "version_1"
LESSON, UNDONE = "570f7d65-c846-4847-917c-39f60dacec45", "54d7dc2c-ea64-4855-a5b1-e509368c4fe3"
BETA_SUMS = pytest.approx([0.072301, 0.264079, 0.418563, 0.032876], abs=1e-4)


def test_a_store(tmp_path):
    shutil.copy(STORED / "fieldelm.sqlite", tmp_path)
    assert_the_stored_state(tmp_path)


def assert_the_stored_state(folder):
    device, out = fieldelm.connect(folder), folder.with_name(f"{folder.name}-pulled")
    assert device.status()["card"]["warning"] is None
    assert [(lesson["id"], lesson["label"]) for lesson in device.lessons()] == [(LESSON, "rattle")]
    device.pull(out)
    pulled = fieldelm.load(out / "model.felm")
    assert pulled.beta.sum(axis=0) == BETA_SUMS
    assert UNDONE in pulled.file.records.undone
    assert command("rollback", "--state", folder)["model"] == "27569246d976"


def test_a_pull():
    model = fieldelm.load(STORED / "model.felm")
    assert model.id == "aeca1cb22955"
    assert model.beta.sum(axis=0) == BETA_SUMS
    [lesson], [recording] = model.lessons, read_recordings(STORED / "lessons")
    assert lesson.id == recording.lesson_id == LESSON
    assert recording.signals["accel"].layout.unit == "g"
    assert np.array_equal(lesson.signals["accel"].values, recording.signals["accel"].values)


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("commit", [FIRST, LATEST])
def test_what_a_released_commit_stores_opens_whole_with_the_same_scores(tmp_path, commit):
    old = program_in(unpack_released(tmp_path / "released", commit))
    data, state, model = tmp_path / "data", f"--state={tmp_path / 'state'}", tmp_path / "m.felm"
    for label, day in itertools.product(("idle", "running"), range(2)):
        saved_take(data, label, seed=day)
    for seed in range(2):
        small = "--option=hidden=32", "--window=1", f"--seed={seed}"
        fieldelm_json("train", data, f"--out={model}", *small, program=old)
        fieldelm_json("push", model, state, program=old)
    for seed, label in enumerate(["rattle", "idle", "gone"]):
        source = f"--recording={saved_take(tmp_path / 'new', 'bad_bearing', seed=seed)}"
        taught = fieldelm_json("teach", label, "--new", source, state, program=old)
    fieldelm_json("undo", taught["id"], state, program=old)
    lessons = fieldelm_json("lessons", state, program=old)["lessons"]
    fieldelm_json("pull", f"--out={tmp_path / 'pulled'}", state, program=old)
    pulled, probe = tmp_path / "pulled/model.felm", saved_take(tmp_path / "new", "unbalanced")

    def figures(**program):
        lines = fieldelm_lines("predict", pulled, probe, "--stream", **program)
        windows = [x for x in lines if x["type"] == "window"]
        return np.array(
            [[*x["scores"].values(), x["novelty"], x.get("anomaly") or 0] for x in windows]
        )

    expected, device = figures(program=old), fieldelm.connect(tmp_path / "state")
    assert expected.shape == (13, 5)
    np.testing.assert_allclose(figures(), expected, atol=2e-4)
    assert [{key: x[key] for key in lessons[0]} for x in device.lessons()] == lessons
    assert device.pull(tmp_path / "pulled")["warnings"] == []
    np.testing.assert_allclose(figures(), expected, atol=2e-4)
    assert fieldelm.load(pulled).file.records.undone == {taught["id"]}
    assert fieldelm_json("rollback", state)["lessons_carried"] == 2
    assert "newer fieldelm" in run("lessons", state, program=old, exit_code=1).stderr
