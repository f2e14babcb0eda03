import io
import json
import signal
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import fieldelm as package
from edge.protocol.frames import Asked, send_request
from edge.protocol.lessons import Push
from edge.service import control
from tests.support import tampering
from tests.support.cli import FIELDELM, fieldelm, fieldelm_json, wait_for
from tests.support.exactness import assert_exact
from tests.support.models import model_bytes, model_file, saved_model, saved_take, take
from tests.support.service import RunningService, assert_no_window_was_skipped, show

RATTLE = take("bad_bearing")

# The command line, with a graph that crashes the process once it meets the stream
CRASHING = """
import os, signal, sys, threading, zlib
import onnxruntime
from fieldelm.cli import main
doomed = int(sys.argv.pop(1))
class Session(onnxruntime.InferenceSession):
    def __init__(self, graph, *arguments, **options):
        super().__init__(graph, *arguments, **options)
        self.is_doomed = zlib.crc32(graph) == doomed
    def run(self, *arguments):
        if self.is_doomed and threading.current_thread() is not threading.main_thread():
            signal.raise_signal(signal.Signals[os.environ["DEATH"]])
        return super().run(*arguments)
onnxruntime.InferenceSession = Session
main()
"""


@pytest.fixture(scope="module", autouse=True)
def trained_beforehand():
    """Training holds up this process's threads, so a simulated sensor would fall silent."""
    for options in ({"seed": 1}, {"seed": 2}, {"sensors": ("accel", "thermal")}):
        model_file(**options)


def test_lessons_outlive_pushes_and_rollbacks_with_no_window_lost(
    service, pi, motor, state, tmp_path
):
    pi.teach("rattle", RATTLE)
    show(service, motor[0], take("bad_bearing", 30, seed=7), seconds=1)
    steps = [("push", 1), ("push", 2), ("rollback", 1), ("rollback", 0)]
    for command, seed in steps:
        file = [saved_model(tmp_path, seed=seed)] if command == "push" else []
        reply = fieldelm_json(command, *file, "--state", state)
        assert (reply["model"], reply["lessons_carried"]) == (model_file(seed=seed).id, 1)
        assert service.usual_label() == "rattle"
    assert "no earlier model" in fieldelm("rollback", "--state", state, exit_code=1).stderr
    assert_no_window_was_skipped(service)

    fieldelm("pull", "--out", tmp_path / "pulled", "--state", state)
    model = package.load(tmp_path / "pulled" / "model.felm")
    assert_exact(model.classes, model.beta, model_bytes(), [("rattle", RATTLE["accel"].values)])


def test_a_refused_model_exits_with_4_and_the_old_one_serves_on(service, state, tmp_path):
    (tmp_path / "secret").write_bytes(bytes(10**6))
    refused = {
        "truncated": model_bytes(seed=1)[:-500],
        "outside the model": tampering.with_outside_weights(model_bytes(), tmp_path / "secret"),
        "known answers": tampering.resealed(model_bytes(), known_scores=_wrong_answers()),
        "needs the sensor thermal": model_bytes(sensors=("accel", "thermal")),
    }
    for cause, data in refused.items():
        (tmp_path / "bad.felm").write_bytes(data)
        done = fieldelm("push", tmp_path / "bad.felm", "--state", state, exit_code=4)
        assert cause in done.stderr
    assert service.status()["model"] == model_file().id
    assert service.status()["previous"] == []
    assert service.next_windows(1)[0]["label"] == "running"
    assert_no_window_was_skipped(service)


def _wrong_answers():
    return [[score + 0.5 for score in row] for row in model_file().manifest.known_scores]


def test_a_refused_file_makes_no_state_folder(state, tmp_path):
    (tmp_path / "bad.felm").write_text("no model")
    fieldelm("push", tmp_path / "bad.felm", "--state", state, exit_code=4)
    assert not state.exists()


def test_a_transfer_cut_halfway_changes_nothing(service, pi, state):
    frame = io.BytesIO()
    send_request(frame, Asked(Push(model_bytes(seed=1))))
    with control.connect(state) as connection:
        connection.sendall(frame.getvalue()[: frame.tell() // 2])
        assert service.status()["model"] == model_file().id  # nor does it hold others up
    assert pi.push(model_bytes(seed=2))["model"] == model_file(seed=2).id
    assert service.status()["previous"] == [model_file().id]


def test_ctrl_c_during_a_push_says_that_the_model_was_swapped(service, state, tmp_path):
    command = [*FIELDELM, "push", saved_model(tmp_path, seed=1), "--state", state]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as pushing:
        tasks = Path(f"/proc/{service.process.pid}/task")
        wait_for(lambda: _has_children(tasks), "the model's trial")
        pushing.send_signal(signal.SIGINT)
        said = pushing.communicate(timeout=120)[1]
    assert f"The pushed model {model_file(seed=1).id} is active" in said
    assert (pushing.returncode, service.status()["model"]) == (130, model_file(seed=1).id)


def _has_children(tasks):
    with suppress(OSError):  # a thread has just ended
        return any(path.read_text() for path in tasks.glob("*/children"))


@pytest.mark.parametrize("running", [True, False])
def test_two_pushes_and_a_lesson_at_once_all_land(request, state, tmp_path, running):
    request.getfixturevalue("service" if running else "stopped_device")
    commands = [["push", saved_model(tmp_path, seed=seed)] for seed in (1, 2)]
    commands.append(["teach", "idle", "--recording", saved_take(tmp_path, "idle")])
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda words: fieldelm(*words, "--state", state), commands))
    status = fieldelm_json("status", "--state", state)
    assert {status["model"], *status["previous"]} == {model_file(seed=s).id for s in range(3)}
    assert status["lessons"] == 1


def test_a_model_that_fails_on_the_stream_rolls_back_and_is_not_retried(service, pi, motor, state):
    pi.teach("rattle", RATTLE)
    fragile = tampering.failing_above(model_bytes(seed=1), peak=1.5)
    fragile_id = json.loads(tampering.members_of(fragile)["manifest.json"])["id"]
    assert pi.push(fragile)["model"] == fragile_id
    motor[0].show(take("bad_bearing", 30))
    wait_for(lambda: service.status()["rolled_back"], "the rollback")

    assert "was rolled back: The model gives NaN" in fieldelm("status", "--state", state).stdout
    assert service.status()["model"] == model_file().id
    assert service.usual_label() == "rattle"
    with pytest.raises(package.FieldelmError, match="failed on this device before"):
        pi.push(fragile)
    motor[0].show(take("idle", 30))
    assert pi.push(fragile, "--force")["model"] == fragile_id


@pytest.mark.parametrize(
    ("death", "times", "reason"),
    [("SIGSEGV", 1, "Segmentation fault"), ("SIGKILL", 2, "killed twice")],
)
def test_a_model_that_kills_the_process_is_gone_at_the_next_start(
    stopped_device, motor, state, monkeypatch, death, times, reason
):
    stopped_device.teach("rattle", RATTLE)
    stopped_device.push(model_bytes(seed=1))
    monkeypatch.setenv("DEATH", death)
    program = [sys.executable, "-c", CRASHING, str(zlib.crc32(model_file(seed=1).graph))]
    for _ in range(times):
        with RunningService(state, motor[1], program) as service:
            assert service.process.wait(60) == -signal.Signals[death]
    with RunningService(state, motor[1], program) as service:
        assert service.next_windows(1)[0]["label"] == "running"
        assert reason in service.status()["rolled_back"]
        fieldelm("pull", "--state", state, "--out", state.with_name("pulled"))
        file = package.load(state.with_name("pulled") / "model.felm")
    assert (file.id, len(file.lessons)) == (model_file().id, 1)
