"""Publishes the broker's mailbox at least once and in order, and again for Home Assistant.

A broker keeps nothing for Home Assistant while that is away, and after a restart of the broker the
device may well be back first. So what is published while it may be away stays in the outbox, and is
published again when it says that it is online.
"""

import math
import threading
import time
from collections import deque

import msgspec
from paho.mqtt.client import Client

from edge.fleet.broker import FAREWELL_S
from edge.fleet.topics import Topics
from edge.service.feed import supervised
from edge.service.mail import MAX_EVENTS, Mailbox, Message

IN_FLIGHT = 20  # paho sends these again by itself after a reconnection
DOUBT_S = 600.0  # after a login. If Home Assistant says nothing by then, it was there first
SETTLING_S = 2.0  # for it to take in the entities, which are announced first, and then the repeats
REPEATED_EVENTS = 1000


class Publisher:
    """Sends on a thread of its own. The client's thread tells it what the broker says.

    ``is_away`` is whether Home Assistant has said that it is offline.
    """

    def __init__(
        self, client: Client, topics: Topics, name: str, mailbox: Mailbox, is_away: bool
    ) -> None:
        self._client, self._topics, self._name, self._mailbox = client, topics, name, mailbox
        self._acknowledged: deque[int] = deque()
        self._in_flight: dict[int, int] = {}  # MQTT's message id -> the mailbox's number
        self._sent_up_to, self._last_type = 0, ""
        self._unheard = Mailbox("home assistant", mailbox.outbox, REPEATED_EVENTS)
        self.is_away, self._doubt_until, self._repeat_at = is_away, math.inf, math.inf
        self._stop = threading.Event()
        client.on_publish = lambda _, __, mid, *___: self._hear_acknowledgement(mid)
        client.on_disconnect = lambda *_: self._doubt(math.inf)
        # It may have come back while the service was off. Events are too stale to send on a guess.
        self._missed = [x for x in self._unheard.peek(MAX_EVENTS).values() if x["type"] != "event"]
        self._thread = supervised("publisher", self._run, self._stop)

    def hear_login(self) -> None:
        """Note that the broker has been reached, and may have restarted."""
        self._doubt(DOUBT_S)

    def hear_home_assistant(self, is_online: bool) -> None:
        """Note that Home Assistant has come or gone."""
        self._repeat_at = time.monotonic() + SETTLING_S if is_online else math.inf
        if self.is_away and not is_online:  # so it was back meanwhile, and its birth was missed
            self._unheard.clear()
        self.is_away = not is_online
        self._doubt(DOUBT_S)

    def close(self) -> None:
        """Go on for a moment, if the broker is there and messages wait."""
        self._mailbox.wait_until_empty(time.monotonic() + FAREWELL_S, self._client.is_connected)
        self._stop.set()
        self._mailbox.changed.set()
        self._thread.join(FAREWELL_S)
        self._mailbox.remove(0)

    def _doubt(self, seconds: float) -> None:
        self._doubt_until = time.monotonic() + seconds
        self._mailbox.changed.set()

    def _hear_acknowledgement(self, message_id: int) -> None:
        self._acknowledged.append(message_id)
        self._mailbox.changed.set()

    def _run(self) -> None:
        while not self._stop.is_set():
            self._mailbox.changed.clear()
            self._forget_acknowledged()
            now = time.monotonic()
            if self._client.is_connected():
                self._send(now)
            due = [x - now for x in (self._repeat_at, self._doubt_until) if now < x < math.inf]
            self._mailbox.changed.wait(min(due, default=None))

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
        if now < self._repeat_at < math.inf:
            return
        if now >= self._repeat_at:
            self._repeat_at, self._doubt_until = math.inf, now + SETTLING_S
            self._missed = list(self._unheard.peek(MAX_EVENTS).values())
        while self._missed:
            self._publish(self._missed.pop(0))
        if not (is_in_doubt := self.is_away or now < self._doubt_until):
            self._unheard.clear()
        waiting = self._mailbox.peek(IN_FLIGHT - len(self._in_flight), self._sent_up_to)
        if waiting and is_in_doubt:
            self._unheard.add(*waiting.values())
        for number, message in waiting.items():
            self._in_flight[self._publish(message)] = self._sent_up_to = number
            self._last_type = message["type"]

    def _publish(self, message: Message) -> int:
        topic = self._topics.device(self._name, message["type"])
        return self._client.publish(topic, msgspec.json.encode(message), qos=1).mid
