"""The threads that move samples from the sources into an engine. Nothing that learns runs on them.

One thread only empties the system's small buffers, so that a slow window costs no bytes. The other
decodes and classifies, and wakes just as each window falls due.
"""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Self

from edge.engine.engine import Engine
from edge.engine.health import health_of
from edge.inputs.health import Health
from edge.inputs.sensor import Sensor
from edge.service.feed import supervised
from firmware_bridge.errors import UsageError
from firmware_bridge.sources.hub import Hub
from firmware_bridge.wire.base import Samples

# Polls are close together while rates are measured and sensors are put in step.
QUICK_POLL_S, SETTLING_S = 0.04, 5.0
IDLE_POLL_S, SLOWEST_POLL_S, MARGIN_S = 0.08, 0.26, 0.01
WAKEABLE_FRAME = (24, 32)  # the one sensor that needs a command to start is such a camera

Feeder = Callable[[Sequence[Samples], float, Collection[str]], object]


class Pump:
    """Hold ``lock`` to use the engine. ``feed`` stands in for the engine's own, to add to it."""

    def __init__(
        self, engine: Engine, capture: Path | None = None, feed: Feeder | None = None
    ) -> None:
        self.engine, self.lock = engine, threading.RLock()
        self.hub = Hub(engine.inputs.settings, capture)
        self.polled_at = time.monotonic()  # of the last poll that did not fail
        self.stopped = threading.Event()
        self._feed = feed or engine.feed
        self._threads: list[threading.Thread] = []

    def open(self, wait: bool) -> None:
        """Without ``wait``, a source that cannot be opened is an error."""
        given = [setting.name for setting in self.engine.inputs.settings]
        inputs = [spec.name for spec in self.engine.inputs.specs]
        unknown = [name for name in given if name not in inputs]
        if unknown and set(inputs) - set(given) and not wait:
            raise UsageError(
                f"The model has no input called {unknown[0]}. Name the sensors as it does: "
                + " ".join(f"--sensor {name}=PORT" for name in inputs)
            )
        self.hub.open(wait, self._may_wake())

    def start(self, wait: bool) -> Self:
        self.open(wait)
        self._threads = [
            supervised("drain", self._keep_draining, self.stopped),
            supervised("stream", self._keep_polling, self.stopped),
        ]
        return self

    def close(self) -> None:
        self.stopped.set()
        for thread in self._threads:
            thread.join()
        self.hub.close()

    def poll(self, now: float) -> float:
        """Feed the engine what has arrived. Returns how many seconds to wait for more."""
        with self.lock:
            self.hub.search(now, self.engine.inputs.sources_in_use(), self._may_wake())
            samples = self.hub.poll(now)
            self._feed(samples, now, self.hub.open_sources())
            self.polled_at = now
            return self._pause_s(now, bool(samples))

    def health(self) -> list[Health]:
        with self.lock:
            return health_of(self.engine, self.hub.states())

    def live(self) -> dict[str, Sensor]:
        with self.lock:
            return self.engine.inputs.live()

    def _keep_draining(self) -> None:
        while not self.stopped.is_set():
            time.sleep(self.hub.drain(time.monotonic()))

    def _keep_polling(self) -> None:
        while not self.stopped.is_set():
            now = time.monotonic()
            time.sleep(max(0.001, now + self.poll(now) - time.monotonic()))

    def _pause_s(self, now: float, had_samples: bool) -> float:
        sensors = self.engine.inputs.sensors.values()
        if any(sensor.is_settling(now, SETTLING_S) for sensor in sensors):
            return QUICK_POLL_S
        due_s = self.engine.next_window_in()
        if due_s is None or due_s <= 0 or not had_samples:
            return IDLE_POLL_S
        return min(due_s + MARGIN_S, SLOWEST_POLL_S)

    def _may_wake(self) -> bool:
        specs = self.engine.inputs.specs
        return not specs or any(spec.shape == WAKEABLE_FRAME for spec in specs)
