"""The wheels that flash puts on a card, run by Debian's arm64 Python on the Pi's processors."""

import json
import os
import shutil
import subprocess
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from edge.api.model import load
from edge.engine.engine import classify_recording
from edge.recordings import read_recording
from export.demo.data import NOVEL
from export.demo.rig import RATES, tracks_of
from firmware_bridge.simulator import Player, open_virtual_port
from tests.flash import cards
from tests.flash.debian import compile_bytecode, python_root
from tests.support.cli import fieldelm, fieldelm_json
from tests.support.models import saved_model, saved_take
from tests.support.needs import need_program

pytestmark = pytest.mark.slow
SENSORS = ("accel", "thermal")
TOLERANCE = 1e-2
# Imports are most of the cost under emulation, so one process runs every command.
COMMANDS_IN_TURN = """
import json, sys
from fieldelm.cli import program
for command in json.loads(sys.argv[1]):
    program([*command, "--json"], standalone_mode=False)
"""
# A Pi 3 or Zero 2 W has the Cortex-A53, and a Pi 4 the A72.
SYSTEMS = [("bookworm", "cortex-a53"), ("trixie", "cortex-a72")]
if os.environ.get("FIELDELM_EVERY_ARM_SYSTEM"):
    SYSTEMS += [("bookworm", "cortex-a72"), ("trixie", "cortex-a53")]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """A model and a recording, and this machine's answers before and after a lesson."""
    folder = tmp_path_factory.mktemp("host")
    model, state = saved_model(folder, sensors=SENSORS), f"--state={folder / 'state'}"
    lesson, path = (saved_take(folder, NOVEL, 3.0, seed, SENSORS) for seed in (500, 501))
    fieldelm("push", model, state)
    shutil.copytree(folder / "state", folder / "untaught")
    fieldelm("teach", NOVEL, "--new", "--recording", lesson, state)
    fieldelm("pull", "--out", folder, state)
    recording = read_recording(path)
    return SimpleNamespace(
        untaught=folder / "untaught",
        predict=["predict", model, path],
        teach=["teach", NOVEL, "--new", "--recording", lesson],
        tracks=tracks_of(recording.signals),
        predicted=answers(model, recording, stream=False),
        streamed=answers(folder / "model.felm", recording, stream=True)[:-1],  # the last may wait
    )


def answers(model, recording, stream):
    results = classify_recording(load(model).learner.snapshot(), recording.signals, stream)
    return list(windows(result.as_dict() for result in results))


def windows(lines):
    return (line for line in lines if line.get("type") == "window")


def unpacked_card(folder, release):
    card = cards.write_folder(folder / "card", cards.stock_card(release))
    [python] = fieldelm_json("flash", card)["python"]
    payload = card / "fieldelm-setup"
    for name in json.loads((payload / "plan.json").read_text())["wheels"][python]:
        shutil.unpack_archive(payload / name, folder / "site", "zip")
    return folder / "site"


def emulated_python(root, site, processor):
    qemu = need_program("qemu-aarch64-static", "qemu-user-static")
    variables = f"PYTHONHOME={root}/usr,PYTHONPATH={site},OPENBLAS_NUM_THREADS=1"
    return [qemu, "-cpu", processor, "-L", root, "-E", variables, root / "usr/bin/python3", "-PS"]


def first_windows(python, commands, count):
    arguments = [*python, "-c", COMMANDS_IN_TURN, json.dumps(commands, default=str)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        try:
            return list(islice(windows(map(json.loads, process.stdout)), count))
        finally:
            process.kill()


def assert_same_answers(lines, expected):
    assert [line["label"] for line in lines] == [line["label"] for line in expected]
    ours, theirs = ([list(x["scores"].values()) for x in each] for each in (lines, expected))
    print(f"Scores differ by at most {np.abs(np.subtract(ours, theirs)).max():.1g}")
    np.testing.assert_allclose(ours, theirs, atol=TOLERANCE)


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("cached_wheels")
@pytest.mark.parametrize(("release", "processor"), SYSTEMS)
def test_arm_predicts_learns_and_streams_as_the_host_does(tmp_path, host, release, processor):
    root, site = python_root(release), unpacked_card(tmp_path, release)
    compile_bytecode(root, site)
    python = emulated_python(root, site, processor)
    state = f"--state={shutil.copytree(host.untaught, tmp_path / 'state')}"
    with open_virtual_port() as accel, open_virtual_port() as thermal:
        ports = {"accel": accel, "thermal": thermal}
        sensors = [f"--sensor={x}={ports[x].address},rate={RATES[x]}" for x in SENSORS]
        commands = [host.predict, [*host.teach, state], ["run", "--wait", *sensors, state]]
        with Player(ports, host.tracks):
            lines = first_windows(python, commands, len(host.predicted + host.streamed))
    assert_same_answers(lines[: len(host.predicted)], host.predicted)
    assert_same_answers(lines[len(host.predicted) :], host.streamed)
    assert NOVEL in {line["label"] for line in lines}
