"""The real service in a process of its own, fed through ptys."""

import gc
import json
import statistics
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import pytest

from edge.client import LocalDevice
from edge.model.archive import read_model_file
from edge.protocol.live import Status
from edge.service.control import is_serving
from export.demo.rig import RATES, tracks_of
from firmware_bridge.simulator import Player, open_virtual_port
from tests.support.cli import FIELDELM, fieldelm, fieldelm_json, wait_for


def as_json(reply):
    """A reply as ``--json`` prints it."""
    return msgspec.json.decode(msgspec.json.encode(reply))


def pulled_lessons(state):
    with tempfile.TemporaryDirectory() as folder:
        fieldelm("pull", "--state", state, "--out", folder)
        return read_model_file(Path(folder, "model.felm")).lessons


class RunningService:
    def __init__(self, state, arguments, program=FIELDELM, **options):
        self.state, self.lines, self._program = state, [], program
        self._errors = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        command = [*program, "run", "--json", "--state", state, *arguments]
        self.process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=self._errors, **options
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        wait_for(lambda: is_serving(state) or self.process.poll() is not None, "the service")

    @property
    def stderr(self):
        return Path(self._errors.name).read_text()

    @property
    def windows(self):
        return [line for line in self.lines if line["type"] == "window"]

    def call(self, request):
        return as_json(LocalDevice(self.state).call(request))

    def status(self):
        if self._program != FIELDELM:  # another release has its own protocol
            return fieldelm_json("status", "--state", self.state, program=self._program)
        return self.call(Status())

    def next_windows(self, count):
        """Windows classified from now on."""
        latest = wait_for(lambda: self.status()["latest"], "a window")["time"]

        def fresh():
            assert self.process.poll() is None, self.stderr
            found = [line for line in self.windows if line["time"] > latest]
            return found[:count] if len(found) >= count else None

        return wait_for(fresh, f"{count} windows")

    def usual_label(self):
        """Over several seconds: the simulated knocks are random, so one window may hold none."""
        return statistics.mode(line["label"] for line in self.next_windows(24))

    def stop(self):
        self.process.terminate()
        self.process.wait(30)
        self._reader.join(30)
        assert "Traceback" not in self.stderr, self.stderr

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self.lines.append(json.loads(line))


@contextmanager
def playing(signals, speed=8, loop=True):
    """The demo's sensors on ptys. Gives the player, and the --sensor options that reach them."""
    with ExitStack() as stack:
        gc.freeze()  # a sweep of all that earlier tests left would silence the player's thread
        stack.callback(gc.unfreeze)
        # Through links: once a pty is closed, its number may go to another test.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ports = {name: stack.enter_context(open_virtual_port(folder / name)) for name in signals}
        player = stack.enter_context(Player(ports, tracks_of(signals), speed=speed, loop=loop))
        player.ports, player.show = ports, lambda signals: player.change(tracks_of(signals))
        yield player, [f"--sensor={n}={port.address},rate={RATES[n]}" for n, port in ports.items()]


def show(service, player, signals, seconds=6):
    """Change what the sensors see, and wait until the last ``seconds`` hold nothing else."""
    player.show(signals)
    until = max(player.samples[name] / RATES[name] for name in signals) + seconds + 1
    wait_for(lambda: service.windows and service.windows[-1]["time"] > until, "the new scene")


def assert_no_window_was_skipped(service, hop_s=0.25):
    times = [line["time"] for line in service.windows]
    assert times == pytest.approx([times[0] + hop_s * index for index in range(len(times))])
    assert all(sensor["lost"] == sensor["gaps"] == 0 for sensor in service.status()["sensors"])
