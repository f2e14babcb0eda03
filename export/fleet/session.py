"""The host's connection to a broker, and the devices that it finds there."""

import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from edge.fleet.broker import KEEPALIVE_S, Broker
from edge.fleet.topics import ONLINE, DeviceStatus, Topics

ANSWER_S = 30.0
QUIET_S = 0.3
ROLL_CALL_S = 3.0


class FleetDevice(NamedTuple):
    """A device as it last described itself."""

    name: str
    online: bool
    status: DeviceStatus

    def summary(self) -> dict[str, Any]:
        """Give the keys that ``status --fleet`` prints."""
        status: dict[str, Any] = msgspec.to_builtins(self.status)
        for key in ("version", "instance", "newest_signed", "piece_format"):
            del status[key]
        return {"name": self.name, "online": self.online} | status


class _PatientClient(Client):
    def loop_misc(self) -> MQTTErrorCode:
        """Send no pings: paho hangs up when one waits behind a long message on a slow link."""
        return MQTTErrorCode.MQTT_ERR_SUCCESS


class BrokerSession:
    """A connection that runs only while it is asked to. Any step raises once it is cut."""

    def __init__(self, broker: Broker, heard: dict[str, bytes]) -> None:
        """``heard`` is given the newest payload of each topic."""
        self.broker, self.heard = broker, heard
        self._client = client = broker.client(f"fieldelm-{secrets.token_hex(6)}", _PatientClient)
        self._login: ReasonCode | None = None
        self._acknowledged: set[int | None] = set()
        self._retained_at, self._nudged_at = 0.0, time.monotonic()
        self._nudge_id: int | None = None
        self._has_retained_status = False
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_subscribe = client.on_unsubscribe = client.on_publish = self._on_acknowledgement
        try:
            client.connect(broker.host, broker.port, KEEPALIVE_S)
        except OSError as error:
            raise broker.unreachable(error) from error
        self._wait(client.is_connected, ANSWER_S)

    def close(self) -> None:
        """Hang up."""
        with suppress(OSError):
            self._client.disconnect()

    def subscribe(self, topics: list[str], transfer_s: float = 0.0) -> None:
        """Subscribe, and wait for the retained messages, which may take ``transfer_s`` to come.

        MQTT marks no end to them, so this asks a second question, and then waits for a lull.
        """
        self._finish(self._client.subscribe([(topic, 0) for topic in topics])[1])
        self._finish(self._nudge(), transfer_s)
        self._retained_at = time.monotonic()
        self._wait(lambda: time.monotonic() - self._retained_at > QUIET_S, ANSWER_S)

    def find_devices(self) -> None:
        """Listen to every device. AWS IoT sends nothing retained for a wildcard, so also ask."""
        topics = self.broker.topics
        self.subscribe([topics.device("+", "availability"), topics.device("+", "status")])
        if not self._has_retained_status:
            self._client.publish(topics.roll_call, b"?")
            self.listen(ROLL_CALL_S)

    def read(self, topics: list[str], transfer_s: float = 0.0) -> list[bytes | None]:
        """Give what the broker retains on each topic."""
        self.subscribe(topics, transfer_s)
        self._finish(self._client.unsubscribe(topics)[1])
        return [self.heard.pop(topic, None) for topic in topics]

    def retain(self, messages: Mapping[str, bytes], transfer_s: float = 0.0) -> None:
        """Publish in order, and wait for the acknowledgements. An empty message clears a topic."""
        sent = [self._client.publish(*each, qos=1, retain=True).mid for each in messages.items()]
        for message_id in sent:
            self._finish(message_id, transfer_s)

    def listen(self, seconds: float) -> None:
        """Handle the traffic for a while, and make sure that the broker still answers."""
        until = time.monotonic() + seconds
        self._wait(lambda: time.monotonic() > until, seconds + ANSWER_S)
        self._finish(self._nudge_id)

    def _nudge(self) -> int | None:
        """Ask a question that changes nothing. It shows the broker that this side is alive."""
        self._nudged_at = time.monotonic()
        self._nudge_id = self._client.unsubscribe(f"{self.broker.topics.prefix}/nothing")[1]
        self._acknowledged.discard(self._nudge_id)
        return self._nudge_id

    def _finish(self, message_id: int | None, transfer_s: float = 0.0) -> None:
        self._wait(lambda: message_id in self._acknowledged, ANSWER_S + transfer_s)

    def _wait(self, is_done: Callable[[], bool], timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not is_done():
            if time.monotonic() > self._nudged_at + KEEPALIVE_S / 2:
                self._nudge()
            has_failed = bool(self._client.loop(0.1))
            is_late = time.monotonic() > deadline and not is_done()
            if self._login is not None and self._login.is_failure:
                raise self.broker.refused(self._login)
            if self._login is not None and (has_failed or is_late):
                raise self.broker.lost() if has_failed else self.broker.lost("has stalled")
            if has_failed or is_late:
                raise self.broker.unreachable(None if has_failed else TimeoutError("no answer"))

    def _on_connect(self, _: Any, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        self._login = reason

    def _on_acknowledgement(self, _: Any, __: Any, message_id: int, *___: Any) -> None:
        self._acknowledged.add(message_id)

    def _on_message(self, _: Any, __: Any, message: MQTTMessage) -> None:
        self.heard[message.topic] = bytes(message.payload)
        if message.retain:
            self._has_retained_status |= message.topic.endswith("/status")
            self._retained_at = time.monotonic()


def list_devices(broker: Broker) -> list[FleetDevice]:
    """List every device that has joined the broker, by name."""
    with closing(BrokerSession(broker, {})) as session:
        session.find_devices()
        return devices_in(session.heard, broker.topics)


def devices_in(heard: Mapping[str, bytes], topics: Topics) -> list[FleetDevice]:
    """List the devices whose status was heard. Whatever else is on those topics is passed over."""
    devices = []
    for name in sorted({topic.split("/")[-2] for topic in heard if topic.endswith("/status")}):
        try:
            status = msgspec.json.decode(heard[topics.device(name, "status")], type=DeviceStatus)
        except (KeyError, ValueError, RecursionError, msgspec.DecodeError):
            continue
        online = heard.get(topics.device(name, "availability")) == ONLINE
        devices.append(FleetDevice(name, online, status))
    return devices
