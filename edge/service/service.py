"""The service: a device, its sensors, and the stream of results between them."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from edge import handlers as operations
from edge.contract import ContractError
from edge.device.device import Device
from edge.engine.engine import Engine
from edge.engine.health import check_sensors
from edge.engine.results import Notice, Result
from edge.model.graph import GraphError
from edge.model.learner import Snapshot
from edge.service import takes
from edge.service.feed import Feed
from edge.service.live_view import live_view
from edge.service.protocol import (
    Cancel,
    Hold,
    Live,
    PageLinks,
    Push,
    RecordTake,
    Reply,
    Request,
    Status,
    Teach,
    TryAction,
    Watch,
    is_about_history,
    last,
)
from edge.service.pump import Pump
from edge.service.teaching import Teacher
from edge.service.threads import supervised
from edge.signals.signal import Signals
from edge.tuning import AS_TRAINED, Tuning
from firmware_bridge.errors import FieldelmError, ModelRefusedError, UsageError
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.wire.base import Samples

WATCHED_POLLS = 2000  # after a start or a swap; kept up for good, the black box would wear a card
HEARTBEAT_S = 1.0
MEMORY_STRIKE_S = 60.0  # a model that runs out of memory twice in this time is rolled back
REPEAT_NOTICE_S = 60.0


class Service:
    """Its methods are safe from any thread.

    An optional part adds a key to the status through ``reporters``, and answers a kind of request
    through ``handlers``.
    """

    def __init__(
        self,
        device: Device,
        settings: Sequence[SensorSetting],
        capture: Path | None = None,
        tuning: Tuning = AS_TRAINED,
    ) -> None:
        self.device, self.feed = device, Feed()
        self._model = device.view.model
        self._engine = Engine(self._model, tuning, settings)
        self.pump = Pump(self._engine, capture, self._feed_engine)
        self.reporters: dict[str, Callable[[], object]] = {}
        self.handlers: dict[type[Request], Callable[[Any], Iterator[Reply]]] = {}
        self.history: Callable[[Request], Iterator[Reply]] | None = None  # if one is being kept
        self._teacher = Teacher(device, self.pump)
        self._polls = 0
        self._short_of_memory_until = -math.inf
        self._noticed: dict[tuple[str, str], float] = {}

    def stop(self) -> None:
        """Stop reading, and end what is under way."""
        self.pump.close()
        self.feed.publish(self._engine.close())
        self.feed.latest = None

    def call(self, request: Request) -> Reply:
        return last(self.answer(request))

    def answer(self, request: Request) -> Iterator[Reply]:
        match request:
            case _ if type(request) in self.handlers:
                yield from self.handlers[type(request)](request)
            case _ if self.history and is_about_history(request):
                yield from self.history(request)
            case Status():
                yield self.status()
            case Watch():
                yield from self._watch()
            case Live():
                view = live_view(self.pump, self.feed, self.device.view.model)
                yield view | {"taught": self._teacher.taught()}
            case RecordTake():
                yield from takes.record(self.pump, request.seconds)
            case Teach(samples=None, clip=None):
                yield from self._teacher.teach(request)
            case Hold():
                yield self._teacher.hold(request)
            case Cancel():
                yield self._teacher.cancel(request)
            case Push():
                yield operations.push(self.device, request, self._check_sensors)
            case PageLinks():
                raise FieldelmError(
                    "This device serves no page of its own. Run or flash it with --listen "
                    "0.0.0.0:8080, or use plain 'fieldelm open'."
                )
            case TryAction():
                raise UsageError("This service has no actions. Define them in its --config file.")
            case _:
                yield from operations.answer(self.device, request)

    def status(self) -> Reply:
        live = {
            "running": True,
            "latest": to_builtins(self.feed.latest),
            "under_way": to_builtins(self.feed.under_way),
            "sensors": self.sensors(),
        }
        reports = {key: report() for key, report in self.reporters.items()}
        return operations.stored_status(self.device.view) | live | reports

    def sensors(self) -> list[Reply]:
        """Each sensor's health, as in the status."""
        return [asdict(health) for health in self.pump.health()]

    def between(self, start_s: float, end_s: float) -> Signals:
        """Every sensor's raw samples in a span of the stream, as far as they are still kept."""
        with self.pump.lock:
            return self._engine.between(start_s, end_s)

    def stream_time(self) -> float | None:
        """The time now, in seconds of the stream; None before the first sample."""
        with self.pump.lock:
            return self._engine.inputs.stream_time()

    def _check_sensors(self, model: Snapshot) -> None:
        try:
            with self.pump.lock:
                check_sensors(self._engine, model.manifest.contract)
        except ContractError as error:
            raise ModelRefusedError(
                f"The model does not fit this device's sensors. {error} "
                "If you are about to change them, push with --force."
            ) from error

    def _watch(self) -> Iterator[Reply]:
        with self.feed.listen() as listener:
            yield {"type": "heartbeat"}
            while True:
                yield to_builtins(listener.get(HEARTBEAT_S)) or {"type": "heartbeat"}

    def _feed_engine(
        self, samples: Sequence[Samples], now: float, sources: Collection[str]
    ) -> None:
        model, engine = self._adopt(self.device.view.model), self._engine
        self._polls += bool(samples)
        guard = self.device.blackbox.watching
        is_watched = samples and self._polls <= WATCHED_POLLS
        try:
            with guard(model.manifest.id) if model and is_watched else nullcontext():
                results = engine.feed(samples, now, sources)
        except (GraphError, MemoryError) as error:
            is_passing = isinstance(error, MemoryError) and now > self._short_of_memory_until
            self._short_of_memory_until = now + MEMORY_STRIKE_S
            if model is None or is_passing:
                raise
            results, reason = engine.expect(model.manifest.contract), str(error)
            supervised("rollback", lambda: self._roll_back(model, reason), self.pump.stopped)
        self.feed.publish([*results, *self._fault_notices(now)])
        if not engine.is_classifying:
            self.feed.latest = None

    def _adopt(self, model: Snapshot | None) -> Snapshot | None:
        """Hand the engine the device's model if that has changed, and return the one in use."""
        if model is not self._model:
            if not (model and self._model and model.manifest.id == self._model.manifest.id):
                self._polls = 0
            self._model = model
            self.feed.publish(self._engine.use(model))
        return self._engine.classifier.model if self._engine.classifier else None

    def _fault_notices(self, now: float) -> Iterator[Result]:
        classifier = self._engine.classifier
        for fault in classifier.faults if classifier and self._engine.is_classifying else ():
            if now >= self._noticed.get(fault[:2], now):
                self._noticed[fault[:2]] = now + (REPEAT_NOTICE_S if fault.spoils else math.inf)
                yield Notice(f"{fault.sensor}: {fault.message}")

    def _roll_back(self, model: Snapshot, reason: str) -> None:
        reason = reason or "It ran out of memory."
        try:
            self.device.fail(model.manifest.id, reason)
            self.feed.publish([Notice(self.device.view.rolled_back or reason)])
        except FieldelmError as error:
            self.feed.publish([Notice(f"{reason} It could not be rolled back. {error}")])
