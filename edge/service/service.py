"""The service: a device, its sensors, and the stream of results between them."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from msgspec.structs import replace

from edge.contract import ContractError
from edge.device.device import Device
from edge.device.requests import stored_status
from edge.engine.engine import Engine
from edge.engine.health import check_sensors
from edge.engine.results import Condition, Notice, Outage, Output, Result, Span
from edge.model.graph import GraphError
from edge.model.learner import Snapshot
from edge.model.lesson import unpack_signals
from edge.protocol.base import Router, Working
from edge.protocol.history import SERVICE
from edge.protocol.live import (
    Acknowledge,
    Acknowledged,
    Compare,
    Comparison,
    LiveView,
    StatusReport,
)
from edge.service.feed import Feed, supervised
from edge.service.ledger import LedgerKeeper
from edge.service.live_view import compare, live_view
from edge.service.pump import Pump
from edge.service.teaching import Teacher
from edge.signals.signal import Signals
from edge.tuning import AS_TRAINED, Tuning
from firmware_bridge.errors import FieldelmError, ModelRefusedError
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.wire.base import Samples

WATCHED_POLLS = 2000  # after a start or a swap; kept up for good, the black box would wear a card
HEARTBEAT_S = 1.0
MEMORY_STRIKE_S = 60.0  # a model that runs out of memory twice in this time is rolled back
REPEAT_NOTICE_S = 60.0
COMPARED_WINDOWS = 3
PAUSE_S = 10.0  # between two polls, after which the service is known to have stood still


class Service:
    """Streams a device's sensors through its model. Its methods are safe from any thread.

    An optional part hears the results through ``feed``, answers requests through ``router``, and
    fills its field of the status through ``reporters``.
    """

    def __init__(
        self,
        device: Device,
        router: Router,
        settings: Sequence[SensorSetting],
        capture: Path | None = None,
        tuning: Tuning = AS_TRAINED,
    ) -> None:
        self.device, self.router, self.feed = device, router, Feed()
        self._model = device.view.model
        device.alarm_sensitivity = tuning.alarm_sensitivity
        self._engine = Engine(self._model, tuning, settings)
        self.pump = Pump(self._engine, capture, self._feed_engine)
        self.reporters: dict[str, Callable[[], object]] = {}
        self.teacher = Teacher(device, self.pump)
        self._polls = 0
        self._short_of_memory_until = -math.inf
        self._noticed: dict[tuple[str, str], float] = {}
        self._keeper = LedgerKeeper(device.folder, self._engine)
        self.clock = self._keeper.clock
        self._polled_s: float | None = None

    def resume(self, spans: Iterable[Span]) -> None:
        """Take over, before the first sample, the spans that an earlier run left open."""
        self._publish(self._engine.resume(spans))

    def stop(self) -> None:
        """Stop reading. The alarm and the outages stay open, for the next run."""
        self.pump.close()
        self._publish(self._engine.pause())
        self.feed.latest = None
        self._keeper.close()

    def status(self) -> StatusReport:
        """Report on the device, its sensors and its parts."""
        return replace(
            stored_status(self.device.view),
            running=True,
            condition=self.condition(),
            latest=self.feed.latest,
            under_way=self.feed.under_way,
            sensors=self.pump.health(),
            **{field: report() for field, report in self.reporters.items()},
        )

    def condition(self) -> Condition:
        """Say how the machine is, with the running time and the starts of all runs."""
        condition = self._keeper.total()
        if self.clock.elapsed() - (self._polled_s or 0.0) > PAUSE_S:
            totals = condition.running_s, condition.starts
            return Condition("not watching", {SERVICE: "paused"}, *totals)
        return condition

    def compare(self, request: Compare) -> Comparison:
        """Hold a clip, or the last seconds, against normal."""
        model, latest = self.device.view.model, self.feed.latest
        if request.samples is not None:
            return compare(unpack_signals(request.samples), model)
        if not (model and latest):
            return Comparison()
        seconds = COMPARED_WINDOWS * model.manifest.contract.window.seconds
        return compare(self.between(latest.time - seconds, math.inf), model)

    def watch(self) -> Iterator[Result | Working]:
        """Give the results from now on, for ever."""
        with self.feed.subscribe() as subscription:
            yield Working()
            while True:
                yield subscription.get(HEARTBEAT_S) or Working()

    def live_view(self) -> LiveView:
        """Give the newest samples of each live sensor, the latest window, and what is under way."""
        model, taught = self.device.view.model, self.teacher.taught()
        view = live_view(self.pump, self.feed, model, self.condition())
        return replace(view, taught=taught, alarm_seen=self._keeper.is_seen)

    def acknowledge(self, request: Acknowledge) -> Acknowledged:
        """Note that the owner has seen the alarm, until it rises or ends."""
        with self.pump.lock:
            alarm = self._engine.spans.alarm
            self._keeper.mark_seen(alarm is not None and request.level in (None, alarm.level))
        return Acknowledged(self._keeper.is_seen)

    def between(self, start_s: float, end_s: float) -> Signals:
        """Every sensor's raw samples in a span of the stream, as far as they are still kept."""
        with self.pump.lock:
            return self._engine.between(start_s, end_s)

    def check_sensors(self, model: Snapshot) -> None:
        """Refuse a model that the running sensors could not feed."""
        try:
            with self.pump.lock:
                check_sensors(self._engine, model.manifest.contract)
        except ContractError as error:
            raise ModelRefusedError(
                f"The model does not fit this device's sensors. {error} "
                "If you are about to change them, push with --force."
            ) from error

    def _feed_engine(
        self, samples: Sequence[Samples], now: float, sources: Collection[str]
    ) -> None:
        self._note_pause()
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
        self._publish([*results, *self._fault_notices(now)])

    def _publish(self, results: Sequence[Output]) -> None:
        if any(result.type == "alarm" for result in results):
            self._keeper.mark_seen(False)
        self._keeper.condition, self.feed.latest = self._engine.condition(), self._engine.latest
        self.feed.publish(results, self._engine.spans.under_way)

    def _note_pause(self) -> None:
        """A process that was stopped, or a machine that slept, watched nothing meanwhile."""
        before_s, self._polled_s = self._polled_s, self.clock.elapsed()
        if before_s is not None and (pause_s := self._polled_s - before_s) > PAUSE_S:
            start = round(self._engine.inputs.stream_time() or 0.0, 3)
            end = round(start + pause_s, 3)
            line = Outage("start", end, SERVICE, start, None, "paused")
            self._publish([line, replace(line, phase="end", end=end, reason="normal")])

    def _adopt(self, model: Snapshot | None) -> Snapshot | None:
        """Hand the engine the device's model if that has changed, and return the one in use."""
        if model is not self._model:
            if not (model and self._model and model.manifest.id == self._model.manifest.id):
                self._polls = 0
            self._model = model
            self._publish(self._engine.use(model))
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
