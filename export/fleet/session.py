"""The host's connection to a broker. It runs only while it is asked to."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from paho.mqtt.client import MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from edge.fleet.broker import KEEPALIVE_S, Broker

ANSWER_S = 20.0
QUIET_S = 0.3
SLOWEST_BYTES_PER_S = 50_000


class Session:
    """Any step raises DeviceUnreachableError once the connection is lost."""

    def __init__(self, broker: Broker, heard: dict[str, bytes]) -> None:
        """``heard`` is given the newest payload of each topic."""
        self.broker, self.heard = broker, heard
        self._client = client = broker.client(f"fieldelm-{secrets.token_hex(6)}")
        self._login: ReasonCode | None = None
        self._acknowledged: set[int | None] = set()
        self._retained_at = 0.0
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_subscribe = client.on_unsubscribe = client.on_publish = self._on_acknowledgement
        try:
            client.connect(broker.host, broker.port, KEEPALIVE_S)
        except OSError as error:
            raise broker.unreachable(error) from error
        self._wait(client.is_connected, ANSWER_S)

    def close(self) -> None:
        with suppress(OSError):
            self._client.disconnect()

    def subscribe(self, topics: list[str], size: int = 0) -> None:
        """Returns when the retained messages, of about ``size`` bytes, have come.

        MQTT marks no end to them, so this asks a second question, and then waits for a lull.
        """
        self._finish(self._client.subscribe([(topic, 0) for topic in topics])[1])
        self._finish(self._client.unsubscribe(f"{self.broker.topics.prefix}/nothing")[1], size)
        self._retained_at = time.monotonic()
        self._wait(lambda: time.monotonic() - self._retained_at > QUIET_S, ANSWER_S)

    def unsubscribe(self, topic: str) -> None:
        self._finish(self._client.unsubscribe(topic)[1])

    def retain(self, topic: str, payload: bytes) -> None:
        self._finish(self._client.publish(topic, payload, qos=1, retain=True).mid, len(payload))

    def listen(self) -> None:
        """Handle the traffic of a moment."""
        failed = self._client.loop(0.1)
        if self._login is not None and self._login.is_failure:
            raise self.broker.refused(self._login)
        if failed:
            raise self.broker.unreachable(None)

    def _finish(self, message_id: int | None, size: int = 0) -> None:
        self._wait(lambda: message_id in self._acknowledged, ANSWER_S + size / SLOWEST_BYTES_PER_S)

    def _wait(self, is_done: Callable[[], bool], timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not is_done():
            if time.monotonic() > deadline:
                raise self.broker.unreachable(TimeoutError("it does not answer"))
            self.listen()

    def _on_connect(self, _: Any, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        self._login = reason

    def _on_acknowledgement(self, _: Any, __: Any, message_id: int, *___: Any) -> None:
        self._acknowledged.add(message_id)

    def _on_message(self, _: Any, __: Any, message: MQTTMessage) -> None:
        self.heard[message.topic] = bytes(message.payload)
        if message.retain:
            self._retained_at = time.monotonic()
