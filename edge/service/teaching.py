"""Teaches a device from its live stream.

A request may carry a ticket. Samples can be held under it, and its lesson can be cancelled by it.
Up to any "#", it names the moment that it is about: a second lesson for that replaces the first.
"""

import copy
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from typing import NamedTuple

from edge.contract import Contract, ContractError, WindowSpec
from edge.device.device import Device
from edge.device.teaching import check_label
from edge.inputs.buffer import KEPT_S, Buffer
from edge.inputs.sensor import Sensor
from edge.model.lesson import MAX_TAUGHT_BYTES, Lesson, checked_label
from edge.protocol.base import Working
from edge.protocol.lessons import Between, Last, Next, Taught, Teach
from edge.protocol.live import Cancel, Cancelled, Held, Hold
from edge.service.pictures import replay_of
from edge.service.pump import IDLE_POLL_S, Pump
from edge.service.takes import check_size, follow, offline, samples_in
from edge.signals.grid import Interval
from edge.signals.signal import Signals, joined
from edge.starters.parts import choose, latest_signals, read_parts
from firmware_bridge.errors import FieldelmError, UsageError

LAST_S = 5.0
MAX_HOLDS, HOLD_S, HOLD_WAIT_S = 3, 3600.0, 15.0
SHOWN_LESSONS = 3  # a hold's picture is as long as this many usual lessons
REMEMBERED = 100  # of the lessons given, and of the tickets cancelled
SAME_SPAN = 0.9  # two spans that share this much of what they cover are one moment


class _Given(NamedTuple):
    id: str
    ticket: str | None
    span: Interval


class _Buffers(NamedTuple):
    """Each sensor's buffer and rate at one moment."""

    sensors: dict[str, tuple[Buffer, float]]
    taken_at: float

    def between(self, start: float, end: float) -> Signals:
        parts = {name: samples_in(*kept, start, end) for name, kept in self.sensors.items()}
        return {name: signal for name, signal in parts.items() if len(signal)}

    def reach(self, contract: Contract) -> Interval:
        """The span over which every sensor of a model is kept."""
        kept = [self.sensors[x.name] for x in contract.sensors if x.name in self.sensors]
        return (
            max((buffer.oldest_s for buffer, _ in kept), default=0.0),
            min((float(x.latest.times[-1]) + 1 / rate_hz for x, rate_hz in kept), default=0.0),
        )


class Teacher:
    """Gives lessons of the live stream. Safe from any thread."""

    def __init__(self, device: Device, pump: Pump) -> None:
        self._device, self._pump = device, pump
        self._holds: dict[str | None, _Buffers] = {}  # oldest first; guarded by the pump's lock
        self._given: deque[_Given] = deque(maxlen=REMEMBERED)
        self._cancelled: deque[str] = deque(maxlen=REMEMBERED)
        self._turn = threading.Lock()

    def teach(self, request: Teach) -> Iterator[Taught | Working]:
        """Give a lesson of past or coming samples. Replies before the last tell of progress."""
        label = checked_label(request.label)
        check_label(label, self._device.view.classes, request.new)  # before the user performs
        contract, source = self._contract(), request.source
        if isinstance(source, Next):
            span, signals = yield from self._coming(contract, request, source.seconds)
        else:
            span, signals = self._past(contract, request)
        with self._turn:
            self._check_wanted(request)
            lesson, earlier = Lesson.of(label, signals), self._earlier(request, span)
            del signals
            taught = self._device.teach(lesson, request.new, earlier)
            self._given.append(_Given(lesson.id, request.ticket, span))
        yield taught

    def hold(self, request: Hold) -> Held:
        """Keep the recent samples, up to ``until`` if that is soon, and give their picture."""
        contract, deadline = self._contract(), time.monotonic() + HOLD_WAIT_S
        while (held := self._recent()).reach(contract)[1] < (request.until or 0):
            if time.monotonic() > deadline or not self._pump.live():
                break
            time.sleep(IDLE_POLL_S)
        with self._pump.lock:
            self._holds.pop(request.ticket, None)
            fresh = [x for x in self._holds.items() if held.taken_at - x[1].taken_at < HOLD_S]
            self._holds = dict([*fresh, (request.ticket, held)][-MAX_HOLDS:])
        start, end = held.reach(contract)
        until = min(end, request.until or end)
        shown = held.between(until - SHOWN_LESSONS * usual_seconds(contract.window), until)
        return Held((start, end), replay_of(shown, with_frames=False))

    def cancel(self, request: Cancel) -> Cancelled:
        """Let go of a ticket's samples, and stop its recording, even one that is yet to start."""
        with self._pump.lock:
            self._holds.pop(request.ticket, None)
            self._cancelled.append(request.ticket)
        if request.undo:
            with self._turn:
                for given, _ in self._standing():
                    if given.ticket == request.ticket:
                        self._device.undo(given.id)
        return Cancelled(request.ticket)

    def taught(self) -> dict[str, str]:
        """Give the label of each moment whose lesson the device still has."""
        return {_moment(x.ticket): label for x, label in self._standing() if x.ticket}

    def _check_wanted(self, request: Teach) -> None:
        if request.ticket in list(self._cancelled):
            raise FieldelmError("The lesson was cancelled, and nothing was kept.", "cancelled")

    def _contract(self) -> Contract:
        """The model's, or else that of the starter which a lesson would bring."""
        if model := self._device.view.model:
            return model.manifest.contract
        with self._pump.lock:
            signals = latest_signals(self._pump.engine.inputs.sensors.values())
        return choose(signals, read_parts())[0]

    def _standing(self) -> list[tuple[_Given, str]]:
        given = list(self._given)
        labels = {x.id: x.label for x in self._device.view.lessons} if given else {}
        return [(each, labels[each.id]) for each in given if each.id in labels]

    def _earlier(self, request: Teach, span: Interval) -> str | None:
        """The lesson that was given for the same moment."""
        for given, _ in reversed(self._standing()):
            is_same_moment = request.ticket and _moment(request.ticket) == _moment(given.ticket)
            is_span = isinstance(request.source, Between)
            if is_same_moment or (is_span and _shared(given.span, span) >= SAME_SPAN):
                return given.id
        return None

    def _recent(self) -> _Buffers:
        """Every sensor's samples, not only this model's: a later model may read more."""
        with self._pump.lock:
            heard = [x for x in self._pump.engine.inputs.sensors.values() if x.rate_hz]
            # A buffer never overwrites a row, so a shallow copy is a snapshot.
            return _Buffers(
                {x.name: (copy.copy(x.buffer), x.rate_hz) for x in heard}, time.monotonic()
            )

    def _past(self, contract: Contract, request: Teach) -> tuple[Interval, Signals]:
        """The part of the span that all the model's sensors still have."""
        match request.source:
            case Between(start, end):
                pass
            case Last(seconds):
                start, end = self._last(contract, seconds)
        held = self._holds.get(request.ticket) or self._recent()
        oldest, newest = held.reach(contract)
        start, end = max(start, oldest), min(end, newest)
        if start >= end or not (signals := held.between(start, end)):
            raise FieldelmError(
                f"That moment is gone: the device keeps the last {KEPT_S:g} s at most.", "gone"
            )
        return (start, end), joined([signals])

    def _last(self, contract: Contract, seconds: float | None) -> Interval:
        needed, seconds = self._needed(contract), seconds or usual_seconds(contract.window)
        kept = min(KEPT_S, *(sensor.buffer.most_rows / sensor.rate_hz for sensor in needed))
        if seconds > max(kept, contract.window.seconds):
            raise UsageError(
                f"The device keeps the last {int(kept)} s. For more, use --next.", "too_long"
            )
        now = min(sensor.end for sensor in needed)
        return now - seconds, now

    def _coming(
        self, contract: Contract, request: Teach, seconds: float
    ) -> Generator[Working, None, tuple[Interval, Signals]]:
        needed, parts = self._needed(contract), []
        now = min(sensor.end for sensor in needed)
        check_size(self._pump.live().values(), seconds, MAX_TAUGHT_BYTES)
        for done, part in follow(self._pump, [sensor.name for sensor in needed], now, seconds):
            self._check_wanted(request)
            parts.append(part)
            yield Working(done)
        return (now, now + seconds), joined(parts)

    def _needed(self, contract: Contract) -> list[Sensor]:
        """The sensors that feed a model; raises if one is offline or does not fit."""
        live = self._pump.live()
        for spec in contract.sensors:
            if spec.name not in live:
                raise offline(self._pump, spec.name)
            if misfit := self._pump.engine.misfits.get(spec.name):
                raise ContractError(misfit)
        return [live[spec.name] for spec in contract.sensors]


def usual_seconds(window: WindowSpec) -> float:
    """How long a lesson is, unless the user says."""
    return max(window.seconds, 0 if window.kind == "take" else LAST_S)


def _moment(ticket: str | None) -> str:
    return (ticket or "").partition("#")[0]


def _shared(first: Interval, second: Interval) -> float:
    """The length that two spans share, over the length that they cover."""
    starts, ends = zip(first, second, strict=True)
    return (min(ends) - max(starts)) / (max(ends) - min(starts))
