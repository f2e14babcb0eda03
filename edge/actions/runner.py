"""Fires one action, on a thread of its own, so that it can hold up nothing but itself."""

import logging
import threading
import time
from collections import deque
from concurrent.futures import Future
from datetime import UTC, datetime

from edge.actions.effects import Message, effect_of
from edge.actions.settings import Action
from edge.engine.results import Alarm, Event, Outage
from edge.protocol.delivery import ActionStatus
from edge.service.feed import supervised
from firmware_bridge.errors import FieldelmError

Change = Event | Alarm | Outage  # the start or the end of one of them
MAX_WAITING = 16
HANDOVER_S = 0.1  # a pin's end waits for a start, so that it never blinks between two causes

_log = logging.getLogger(__name__)


class Runner:
    """Messages go out one at a time and in order. When too many wait, the oldest is dropped."""

    def __init__(self, name: str, action: Action, device_name: str) -> None:
        self.name, self.action, self._device_name = name, action, device_name
        self._effect = effect_of(action)
        self._under_way: set[tuple[str, str, bool]] = set()
        self._waiting: deque[tuple[Message, Future[None]]] = deque()
        self._changed = threading.Condition()
        self._busy_since: float | None = None
        self._fired = self._failed = self._dropped = 0
        self._problem: str | None = None
        self._stop = threading.Event()
        try:
            self._effect.prepare()
        except FieldelmError as error:
            self._report(error)
        self._thread = supervised(f"action {name}", self._work, self._stop)

    def offer(self, change: Change, is_trial: bool = False) -> Future[None] | None:
        """Queue the change if the action is for it. The future tells how the firing went."""
        # An alarm may get its label on the way, so its end is matched without it.
        subject = "" if isinstance(change, Alarm) else _subject(change)
        key = change.type, subject, is_trial
        with self._changed:
            if change.phase == "start" and self._is_for(change):
                self._under_way.add(key)
            elif change.phase == "end" and key in self._under_way:
                self._under_way.remove(key)
            else:
                return None
            if self.action.pin is not None:
                return self._queue({"phase": "start" if self._under_way else "end"})
            if (self.action.phase or "start") in (change.phase, "both"):
                return self._queue(self._message(change, is_trial))
        return None

    def status(self) -> ActionStatus:
        since = self._busy_since
        return ActionStatus(
            name=self.name,
            on=list(self.action.causes),
            labels=list(self.action.labels),
            does=self.action.target,
            fired=self._fired,
            failed=self._failed,
            dropped=self._dropped,
            waiting=len(self._waiting),
            busy_s=None if since is None else round(time.monotonic() - since, 1),
            held=self._effect.is_held,
            problem=self._problem,
        )

    def close(self, deadline: float) -> None:
        """Finish what waits, until ``deadline``; then end the program or let go of the pin."""
        with self._changed:
            self._changed.wait_for(self._is_idle, max(deadline - time.monotonic(), 0))
            self._stop.set()
            while self._waiting:
                self._drop("The service is stopping.")
            self._changed.notify_all()
        self._effect.close()

    def _is_for(self, change: Change) -> bool:
        labels = self.action.labels
        is_named = isinstance(change, Outage) or not labels or change.label in labels
        return change.type in self.action.causes and is_named

    def _is_idle(self) -> bool:
        return not self._waiting and self._busy_since is None

    def _message(self, change: Change, is_trial: bool) -> Message:
        trial = " (a trial)" if is_trial else ""
        return change.as_dict() | {
            "action": self.name,
            "device": self._device_name,
            "at": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "trial": is_trial,
            "text": f"{self._device_name}: {_sentence(change)}{trial}",
        }

    def _queue(self, message: Message) -> Future[None]:
        if len(self._waiting) == MAX_WAITING:
            self._drop("It was dropped, as the action is too slow for what is waiting.")
        self._waiting.append((message, outcome := Future[None]()))
        self._changed.notify_all()
        return outcome

    def _drop(self, reason: str) -> None:
        self._waiting.popleft()[1].set_exception(FieldelmError(reason))
        self._dropped += 1

    def _work(self) -> None:
        while True:
            with self._changed:
                self._busy_since = None
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiting or self._stop.is_set())
                if self._stop.is_set():
                    return
                (message, outcome), self._busy_since = self._waiting.popleft(), time.monotonic()
                if self._is_handed_over(message):
                    outcome.set_result(None)
                    continue
            self._perform(message, outcome)

    def _is_handed_over(self, message: Message) -> bool:
        """True if a pin's end is overtaken by a later change, or by the service's stop."""
        if self.action.pin is None or message["phase"] == "start":
            return False
        return self._changed.wait_for(
            lambda: bool(self._waiting) or self._stop.is_set(), HANDOVER_S
        )

    def _perform(self, message: Message, outcome: Future[None]) -> None:
        if self.action.pin is None or message["phase"] == "start":
            self._fired += 1
        try:
            self._effect.perform(message)
        except Exception as error:  # whatever it was, it must show in the status
            self._failed += 1
            self._report(error)
            outcome.set_exception(error)
        else:
            self._problem = None
            outcome.set_result(None)

    def _report(self, error: Exception) -> None:
        if str(error) != self._problem:
            is_bug = not isinstance(error, FieldelmError)
            _log.warning("The action %s failed. %s", self.name, error, exc_info=is_bug)
        self._problem = str(error)


def _subject(change: Event | Outage) -> str:
    return change.label if isinstance(change, Event) else change.sensor


def _sentence(change: Change) -> str:
    verb = "began" if change.phase == "start" else "ended"
    if isinstance(change, Outage):
        return f"an outage of {change.sensor} {verb} ({change.cause})"
    if isinstance(change, Alarm):
        return f"an alarm {verb} ({'; '.join(filter(None, (change.label, change.change)))})"
    return f"{change.label} {verb}"
