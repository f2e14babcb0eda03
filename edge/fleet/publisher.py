"""Publishes the broker's mailbox at least once and in order, and again for Home Assistant.

A broker keeps nothing for Home Assistant while that is away, and after a restart of the broker the
device may well be back first. So what was published while it may have been away is published again
when it says that it is online.
"""

import math
import threading
import time
from collections import deque

import msgspec
from paho.mqtt.client import Client

from edge.fleet.broker import FAREWELL_S
from edge.fleet.topics import Topics
from edge.service.feed import TICK_S, supervised
from edge.service.mail import Mailbox, Message

IN_FLIGHT = 20  # paho sends these again by itself after a reconnection
DOUBT_S = 600.0  # after a login. If Home Assistant says nothing by then, it was there first
SETTLING_S = 2.0  # for it to take in the entities, which are announced first
MOST_REPEATED = 1000


class Publisher:
    """Sends on a thread of its own. The client's thread tells it what the broker says."""

    def __init__(self, client: Client, topics: Topics, name: str, mailbox: Mailbox) -> None:
        self._client, self._topics, self._name, self._mailbox = client, topics, name, mailbox
        self._acknowledged: deque[int] = deque()
        self._in_flight: dict[int, int] = {}  # MQTT's message id -> the mailbox's number
        self._sent_up_to, self._last_type = 0, ""
        # Apart, so that many events cannot push out an alarm.
        self._unheard = {x: deque[tuple[int, Message]](maxlen=MOST_REPEATED) for x in (True, False)}
        self._doubt_until = -math.inf
        self._repeat_at: float | None = None
        self._stop = threading.Event()
        client.on_publish = lambda _, __, mid, *___: self._hear_acknowledgement(mid)
        self._thread = supervised("publisher", self._run, self._stop)

    def hear_login(self) -> None:
        """Note that the broker has been reached, and may have restarted."""
        self._doubt_until = max(self._doubt_until, time.monotonic() + DOUBT_S)
        self._mailbox.changed.set()

    def hear_home_assistant(self, is_online: bool) -> None:
        """Note that Home Assistant has come or gone."""
        self._repeat_at = time.monotonic() + SETTLING_S if is_online else None
        self._doubt_until = math.inf

    def close(self) -> None:
        """Go on for a moment, if the broker is there and messages wait."""
        deadline = time.monotonic() + FAREWELL_S
        while self._client.is_connected() and self._mailbox.waiting and time.monotonic() < deadline:
            time.sleep(0.02)
        self._stop.set()
        self._mailbox.changed.set()
        self._thread.join(FAREWELL_S)
        self._mailbox.remove(0)

    def _hear_acknowledgement(self, message_id: int) -> None:
        self._acknowledged.append(message_id)
        self._mailbox.changed.set()

    def _run(self) -> None:
        while not self._stop.is_set():
            self._mailbox.changed.wait(TICK_S)
            self._mailbox.changed.clear()
            self._forget_acknowledged()
            if self._client.is_connected():
                self._send(time.monotonic())

    def _forget_acknowledged(self) -> None:
        before = len(self._in_flight)
        while self._acknowledged:
            self._in_flight.pop(self._acknowledged.popleft(), None)
        if len(self._in_flight) < before:
            # Events are frequent, and it spares the card to send the last again after a crash.
            at_once = self._mailbox.waiting > 1 or self._last_type != "event"
            first_left = min(self._in_flight.values(), default=self._sent_up_to + 1)
            self._mailbox.remove(first_left - 1, at_once)

    def _send(self, now: float) -> None:
        if (repeat_at := self._repeat_at) is not None:
            if now < repeat_at:
                return
            self._repeat_at, self._doubt_until = None, -math.inf
            for _, message in sorted([*self._unheard[True], *self._unheard[False]]):
                self._publish(message)
        is_in_doubt = now < self._doubt_until
        if not is_in_doubt:
            for kept in self._unheard.values():
                kept.clear()
        room = IN_FLIGHT - len(self._in_flight)
        for number, message in self._mailbox.peek(room, self._sent_up_to).items():
            self._in_flight[self._publish(message)] = self._sent_up_to = number
            self._last_type = message["type"]
            if is_in_doubt:
                self._unheard[message["type"] == "event"].append((number, message))

    def _publish(self, message: Message) -> int:
        topic = self._topics.device(self._name, message["type"])
        return self._client.publish(topic, msgspec.json.encode(message), qos=1).mid
