"""The contract of a source: a real recording gets the same results, whichever way it comes in."""

import shlex
import subprocess
import sys
from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest

import fieldelm as package
from edge.recordings import read_recording
from firmware_bridge.simulator import Player, Track
from firmware_bridge.simulator.virtual_port import SocketPort
from tests.support.cli import FIELDELM, fieldelm_lines, wait_for
from tests.support.needs import need_data
from tests.support.service import RunningService
from tests.support.wires import FORMATS, EncodedSensor

# Bare lines of text have no clock, so the sets whose clocks jitter go in the framed format.
SETS = {
    "borealtc": ("text", {"window": 2}),
    "shoulder-watch": ("text", {"window": 2, "channels": ["ax", "ay", "az"]}),
    "mlx90640-actions": ("text", {"window": 1}),
    "nagoya-actions-16x16": ("framed", {"window": "take"}),
    "utd-depth-accel-paired": ("framed", {"window": 1}),
}
PRINTS_A_FILE = (
    "import sys, time; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read()); time.sleep(300)"
)


@cache
def trained(name, folder):
    """A model of the first takes of the first classes, the longest take, and its lines."""
    source, data = need_data(f"recordings/{name}"), folder / name
    for label in sorted(path for path in source.iterdir() if path.is_dir())[:3]:
        (data / label.name).mkdir(parents=True)
        for path in sorted(label.glob("*.csv"))[:4]:
            (data / label.name / path.name).symlink_to(path)
    path, model = max(data.glob("*/*.csv"), key=lambda x: x.stat().st_size), folder / f"{name}.felm"
    package.train(data, options={"hidden": 64}, score=False, **SETS[name][1]).save(model)
    return model, path, fieldelm_lines("predict", model, path, "--stream", "--events")


def from_python(model, path, wire, folder, count):
    signals, random = read_recording(path).signals, np.random.default_rng(0)
    stream = package.load(model).stream(rate={name: x.rate_hz for name, x in signals.items()})
    channels = {spec.name: spec.channels for spec in package.load(model).manifest.contract.sensors}
    results, fed = [], dict.fromkeys(signals, 0)
    while any(fed[name] < len(signal) for name, signal in signals.items()):
        for name, signal in signals.items():
            part = signal.rows(fed[name], fed[name] + random.choice([0, 1, 2, 7, 300]))
            times = {name: part.times} if wire == "framed" else None
            results += stream.feed({name: part.values[:, : len(channels[name])]}, times)
            fed[name] += len(part)
    return [result.as_dict() for result in (*results, *stream.close())]


def from_a_program(model, path, wire, folder, count):
    ports = {}
    for name, signal in read_recording(path).signals.items():
        encoder = FORMATS[wire].encoder([EncodedSensor(name, signal.layout, signal.rate_hz)])
        samples = map(encoder.encode, [0] * len(signal), signal.times, signal.values)
        (folder / name).write_bytes(encoder.greeting() + b"".join(samples))
        ports[name] = "exec:" + shlex.join(
            [sys.executable, "-c", PRINTS_A_FILE, str(folder / name)]
        )
    return served(model, path, ports, folder, count)


def from_a_pty(model, path, wire, folder, count):
    ports = {name: folder / name for name in read_recording(path).signals}
    links = [f"--link={name}={link}" for name, link in ports.items()]
    simulate = [*FIELDELM, "simulate", path, *links, "--speed=20", f"--format={wire}"]
    with subprocess.Popen(simulate, stdout=subprocess.DEVNULL) as simulator:
        try:
            return served(model, path, ports, folder, count)
        finally:
            simulator.terminate()


def from_a_socket(model, path, wire, folder, count):
    signals = read_recording(path).signals
    tracks = [Track(name, x.layout, x.times, x.values, x.rate_hz) for name, x in signals.items()]
    with ExitStack() as stack:
        ports = {name: stack.enter_context(SocketPort()) for name in signals}
        stack.enter_context(Player(ports, tracks, wire, speed=20))
        return served(model, path, {name: x.address for name, x in ports.items()}, folder, count)


def served(model, path, ports, folder, count):
    signals = read_recording(path).signals
    sensors = [f"--sensor={name}={ports[name]},rate={x.rate_hz}" for name, x in signals.items()]
    with RunningService(folder / "state", ["--model", model, "--wait", *sensors]) as live:
        wait_for(lambda: len(live.windows) >= count, "every window")
    return live.lines


def of_type(lines, kind, *keys):
    return [tuple(line[key] for key in keys) for line in lines if line["type"] == kind]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("source", [from_python, from_a_program, from_a_pty, from_a_socket])
@pytest.mark.parametrize("name", SETS)
def test_a_stream_gets_the_results_of_its_file(tmp_path, tmp_path_factory, name, source):
    model, path, expected = trained(name, tmp_path_factory.getbasetemp())
    windows = of_type(expected, "window", "label", "unknown", "faults")
    lines = source(model, path, SETS[name][0], tmp_path, len(windows))
    assert len(windows) > 1
    assert of_type(lines, "window", "label", "unknown", "faults") == windows
    assert of_type(lines, "event", "phase", "label") == of_type(expected, "event", "phase", "label")
    scores = [
        [list(x.values()) for (x,) in of_type(y, "window", "scores")] for y in (lines, expected)
    ]
    np.testing.assert_allclose(*scores, atol=1e-3)
