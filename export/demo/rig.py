"""The simulated motor, wired through virtual serial ports to the real service."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edge.config import Config
from edge.engine.results import Alarm, Window
from edge.protocol.lessons import Last, Taught, Teach
from edge.run import running
from edge.service.feed import Subscription
from edge.service.service import Service
from edge.signals.signal import Signals
from export.demo.data import FRAME_HZ, MOTION_HZ, simulate
from firmware_bridge.errors import FieldelmError
from firmware_bridge.simulator import Player, Track, open_virtual_port
from firmware_bridge.sources.settings import SensorSetting

FIELD_SEED = 1000  # not a day that was trained on
SCENE_S, PATIENCE_S = 30.0, 30.0
RATES = {"accel": MOTION_HZ, "thermal": FRAME_HZ}


class Scene(NamedTuple):
    """The motor has been put in a condition."""

    label: str
    hint: str = ""  # what that means at this moment


Line = Scene | Window | Alarm | Taught | str  # a string begins a step of the story


@dataclass
class Rig:
    """The motor and its service. It tells all that happens to ``tell``."""

    service: Service
    results: Subscription
    player: Player
    tell: Callable[[Line], None]
    site: int | None  # see ``simulate``
    scenes: int = 0

    def show(self, scene: Scene, seconds: float) -> list[Window]:
        """Put the motor in a condition, and follow it."""
        self.scenes += 1
        signals = simulate(scene.label, SCENE_S, FIELD_SEED + self.scenes, self.site)
        self.player.change(tracks_of(signals))
        self.tell(scene)
        return self.follow(seconds)

    def follow(self, seconds: float) -> list[Window]:
        """Wait for so many seconds of windows, of samples that are yet to be played."""
        played = max(count / RATES[name] for name, count in self.player.samples.items())
        start, windows = played + (self.service.status().window_s or 0.0) + 0.5, list[Window]()
        while not windows or windows[-1].time < start + seconds:
            line = self._next_line()
            if line.type == "window" and line.time >= start:
                windows.append(line)
            if line.type == "alarm" or (windows and not self.service.pump.engine.is_learning):
                self.tell(line)
        return windows

    def teach(self, label: str, seconds: float) -> None:
        """Teach the running service what the last seconds were."""
        self.tell(self.service.router.call(Teach(label, Last(seconds), new=True)))

    def _next_line(self) -> Window | Alarm:
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            if isinstance(line := self.results.get(0.5), Window | Alarm):
                return line
        raise FieldelmError(
            "The simulated stream stopped. Run 'fieldelm doctor' to check this installation."
        )


@contextmanager
def wired_up(
    state: Path,
    model: Path | None,
    first: str,
    speed: float,
    listen: str | None,
    tell: Callable[[Line], None],
) -> Iterator[Rig]:
    """Start a service on the motor. With no model, the sensors stay where they were fixed."""
    site = None if model else FIELD_SEED
    tracks = tracks_of(simulate(first, SCENE_S, FIELD_SEED, site))
    with ExitStack() as stack:
        ports = {track.name: stack.enter_context(open_virtual_port()) for track in tracks}
        settings = [
            SensorSetting(x.name, ports[x.name].address, rate_hz=x.rate_hz, unit=x.layout.unit)
            for x in tracks
        ]
        player = stack.enter_context(Player(ports, tracks, speed=speed, loop=True))
        config = Config(listen=listen)
        service, results = stack.enter_context(running(state, settings, model, config=config))
        yield Rig(service, results, player, tell, site)


def tracks_of(signals: Signals) -> list[Track]:
    """Give the motor's signals as a player takes them."""
    return [Track(name, s.layout, s.times, s.values, RATES[name]) for name, s in signals.items()]
