"""The simulated motor, wired through virtual serial ports to the real service."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge.config import Config
from edge.run import running
from edge.service.feed import Subscription
from edge.service.service import Service
from edge.signals.signal import Signals
from export.demo.data import FRAME_HZ, KNOWN, MOTION_HZ, simulate
from firmware_bridge.errors import FieldelmError
from firmware_bridge.simulator import Player, Track, open_virtual_port
from firmware_bridge.sources.settings import SensorSetting

Reply = dict[str, Any]

FIELD_SEED = 1000  # not a day that was trained on
SCENE_S = 30.0
PATIENCE_S = 30.0
RATES = {"accel": MOTION_HZ, "thermal": FRAME_HZ}


@dataclass
class Rig:
    service: Service
    listener: Subscription
    player: Player
    scenes: int = 0

    def show(self, label: str, seconds: float) -> Iterator[Reply]:
        """Put the motor in a condition, and follow it."""
        self.scenes += 1
        self.player.change(tracks_of(simulate(label, SCENE_S, FIELD_SEED + self.scenes)))
        yield from self.follow(seconds)

    def follow(self, seconds: float) -> Iterator[Reply]:
        """The alarms, and the windows of samples that are yet to be played."""
        played = max(count / RATES[name] for name, count in self.player.samples.items())
        start = played + (self.service.status().window_s or 0.0) + 0.5
        while (line := self._next_line())["type"] == "alarm" or line["time"] < start + seconds:
            if line["type"] == "alarm" or line["time"] >= start:
                yield line

    def _next_line(self) -> Reply:
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            if (line := self.listener.get(0.5)) and line.type in ("window", "alarm"):
                return line.as_dict()
        raise FieldelmError(
            "The simulated stream stopped. Run 'fieldelm doctor' to check this installation."
        )


@contextmanager
def wired_up(
    model: Path,
    state: Path,
    speed: float,
    listen: str | None = None,
    first: str = next(iter(KNOWN)),
) -> Iterator[Rig]:
    tracks = tracks_of(simulate(first, SCENE_S, FIELD_SEED))
    with ExitStack() as stack:
        ports = {track.name: stack.enter_context(open_virtual_port()) for track in tracks}
        settings = [
            SensorSetting(x.name, ports[x.name].address, rate_hz=x.rate_hz, unit=x.layout.unit)
            for x in tracks
        ]
        player = stack.enter_context(Player(ports, tracks, speed=speed, loop=True))
        config = Config(listen=listen)
        service, listener = stack.enter_context(running(state, settings, model, config=config))
        yield Rig(service, listener, player)


def tracks_of(signals: Signals) -> list[Track]:
    return [Track(name, s.layout, s.times, s.values, RATES[name]) for name, s in signals.items()]
