"""A connection to the broker that mends itself, on a thread of its own."""

import sys
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

from edge.fleet.broker import KEEPALIVE_S, Broker
from edge.fleet.topics import OFFLINE, ONLINE

LONGEST_RETRY_S = 15


class Connection:
    """The broker itself says ``offline`` on ``availability`` if the device vanishes."""

    def __init__(
        self, broker: Broker, client_id: str, availability: str, tell: Callable[[str], None]
    ) -> None:
        self.client = broker.client(client_id)
        self.problem: str | None = None
        self._broker, self._availability, self._tell = broker, availability, tell
        self._is_up = self._is_refused = self._is_closing = False
        self._on_up: Callable[[], None] = lambda: None

    @property
    def is_up(self) -> bool:
        return self._is_up

    def open(self, on_up: Callable[[], None]) -> None:
        client, self._on_up = self.client, on_up
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.on_connect_fail = lambda *_: self._fail(self._broker.unreachable(sys.exception()))
        client.will_set(self._availability, OFFLINE, qos=1, retain=True)
        client.reconnect_delay_set(1, LONGEST_RETRY_S)
        client.connect_async(self._broker.host, self._broker.port, KEEPALIVE_S)
        client.loop_start()

    def close(self) -> None:
        self._is_closing = True
        if self._is_up:
            self.client.publish(self._availability, OFFLINE, retain=True)
        self.client.disconnect()
        if self._is_up:  # otherwise its thread may be stuck dialling, and has nothing to send
            self.client.loop_stop()

    def _connected(self, client: Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        if reason.is_failure:
            self._is_refused = True
            self._fail(self._broker.refused(reason))
            return
        if self.problem:
            self._tell(f"Connected to the broker {self._broker}.")
        self._is_up, self.problem = True, None
        client.publish(self._availability, ONLINE, retain=True)
        self._on_up()

    def _disconnected(self, *_: Any) -> None:
        was_refused, self._is_refused, self._is_up = self._is_refused, False, False
        if not (was_refused or self._is_closing):
            self._fail(self._broker.unreachable(None))

    def _fail(self, error: Exception) -> None:
        if str(error) != self.problem:
            self.problem = str(error)
            self._tell(f"{error} Events wait on disk meanwhile.")
