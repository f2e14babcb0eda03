"""Every device command, through a real sshd."""

import shlex

import pytest

from tests.support.cli import fieldelm, fieldelm_json, fieldelm_lines
from tests.support.models import model_file, saved_model, saved_take, take
from tests.support.service import RunningService, playing
from tests.support.sshd import sshd

ODD = """it's "café" $(touch gotcha) `id`; -x"""


@pytest.fixture
def state(tmp_path):
    return tmp_path / "device"


@pytest.fixture
def pi(tmp_path, state, monkeypatch):
    with sshd(tmp_path / "sshd", {"FIELDELM_STATE": state}) as server:
        monkeypatch.setenv("FIELDELM_SSH", server.command)
        yield server


def test_the_whole_loop_with_awkward_labels_and_paths(pi, tmp_path):
    state, pulled, data = (tmp_path / f"{name} {ODD}" for name in ("state", "pulled", "data"))
    there = ["--device", pi.host, "--state", state]
    assert fieldelm_json("push", saved_model(tmp_path), *there)["model"] == model_file().id

    with playing(take("bad_bearing", 30)) as (_, sensors), RunningService(state, sensors):
        lesson_id = fieldelm_json("teach", ODD, "--new", "--next", 4, *there)["id"]
        assert ODD in {line["label"] for line in fieldelm_lines("watch", "--seconds", 1, *there)}
        fieldelm("record", "--label", ODD, "--seconds", 2, "--out", data, *there)
        reply = fieldelm_json("push", saved_model(tmp_path, seed=1), *there)
        assert (reply["lessons_carried"], reply["classes"][-1]) == (1, ODD)
        assert fieldelm_json("status", *there)["sensors"][0]["state"] == "streaming"
    recorded = fieldelm_json("inspect", data)
    assert (recorded["label"], recorded["sensors"][0]["samples"]) == (ODD, 200)

    assert fieldelm_json("rollback", *there)["model"] == model_file().id
    fieldelm("pull", "--out", pulled, *there)
    lesson = fieldelm_json("inspect", pulled / "lessons")
    assert (lesson["label"], lesson["lesson"]) == (ODD, lesson_id)
    fieldelm("undo", lesson_id[:8], *there)
    assert fieldelm_json("lessons", *there)["lessons"] == []


def test_a_restore_says_what_it_brought_and_that_nobody_is_told_of_alarms(pi, tmp_path):
    old, backup = ["--state", tmp_path / "old"], tmp_path / "backup"
    fieldelm("push", saved_model(tmp_path), *old)
    fieldelm("teach", "idle", "--recording", saved_take(tmp_path, "idle"), *old)
    fieldelm("pull", "--out", backup, *old)
    (backup / "pulled-config.toml").write_text('[actions.siren]\non = "alarm"\npin = 17\n')
    done = fieldelm("restore", backup, "--device", "pi")
    assert "It carried 1 lesson" in done.stdout
    assert "actions.siren, so its alarms may reach nobody" in done.stderr


def test_errors_keep_their_exit_codes(pi, tmp_path):
    (tmp_path / "bad.felm").write_text("no model")
    assert (
        "damaged" in fieldelm("push", tmp_path / "bad.felm", "--device", "pi", exit_code=4).stderr
    )
    assert "no host" in fieldelm("status", "--device=-oProxyCommand=x", exit_code=2).stderr
    pi.process.terminate()
    pi.process.wait(timeout=60)
    assert "Cannot reach pi" in fieldelm("status", "--device", "pi", exit_code=3).stderr


def test_a_host_without_fieldelm_is_told_to_flash(tmp_path, monkeypatch):
    with sshd(tmp_path, {"PATH": tmp_path}) as server:
        monkeypatch.setenv("FIELDELM_SSH", server.command)
        assert "fieldelm flash pi" in fieldelm("status", "--device", "pi", exit_code=3).stderr


def test_a_transfer_cut_halfway_leaves_the_model_and_the_lessons(pi, tmp_path, monkeypatch):
    fieldelm("push", saved_model(tmp_path), "--device", "pi")
    fieldelm("teach", "idle", "--recording", saved_take(tmp_path, "idle"), "--device", "pi")
    model = saved_model(tmp_path, seed=1)
    cut = f'head -c {model.stat().st_size // 2} | {pi.command} "$@"'
    with monkeypatch.context() as patch:
        patch.setenv("FIELDELM_SSH", shlex.join(["sh", "-c", cut, "ssh"]))
        assert "was cut" in fieldelm("push", model, "--device", "pi", exit_code=3).stderr
    status = fieldelm_json("status", "--device", "pi")
    assert (status["model"], status["lessons"]) == (model_file().id, 1)


def test_one_unreachable_device_does_not_stop_the_others(pi, tmp_path):
    devices = ["--device", "nobody@pi", "--device", "pi"]
    results = fieldelm_json("push", saved_model(tmp_path), *devices, exit_code=3)["devices"]
    assert "Cannot reach nobody@pi" in results[0]["error"]
    assert (results[1]["error"], results[1]["model"]) == (None, model_file().id)
