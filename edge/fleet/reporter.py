"""Joins a service to a broker, and reports there. None of this runs on the classifying thread."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from paho.mqtt.client import MQTTMessage

from edge.device.folder import StoreError
from edge.engine.results import Alarm, Event, Notice, Output, Window
from edge.fleet.broker import BrokerLink, parse_broker
from edge.fleet.discovery import BIRTH_TOPIC, discovery_messages
from edge.fleet.pieces import PIECE_FORMAT
from edge.fleet.publisher import Publisher
from edge.fleet.release import parse_key
from edge.fleet.topics import (
    DEFAULT_GROUP,
    OFFLINE,
    ONLINE,
    AlarmStatus,
    DeviceStatus,
    Readings,
    SensorStatus,
    State,
    as_name,
    checked_name,
)
from edge.fleet.updater import Fetcher, Updater
from edge.inputs.health import Health
from edge.protocol.delivery import FleetStatus
from edge.service.feed import Feed
from edge.service.mail import Mail
from edge.service.service import Service

AWAY_FACT = "home_assistant"  # the last that it said of itself
READINGS_S = 5.0
FINDING_SENSORS_S = 10.0


@contextmanager
def reporting(
    service: Service, mail: Mail, url: str, name: str | None, group: str | None, key: str | None
) -> Iterator[None]:
    """Keep a service joined to a broker, for as long as the block lasts."""
    reporter = Reporter(service, mail, url, name, group, key)
    service.reporters["fleet"] = reporter.summary
    with service.feed.attach("fleet", reporter):
        yield


class Reporter:
    """The listener that publishes the status and readings. It starts the rest of the fleet."""

    def __init__(
        self,
        service: Service,
        mail: Mail,
        url: str,
        name: str | None,
        group: str | None,
        fleet_key: str | None,
    ) -> None:
        self._service, self._began_at = service, time.monotonic()
        self._broker = broker = parse_broker(url)
        self._name = name = checked_name(name or as_name(mail.device_name), "--name")
        self._group = group = checked_name(group or DEFAULT_GROUP, "--group")
        key = parse_key(fleet_key) if fleet_key else None
        device, topics = service.device, broker.topics
        # It lasts, so that after a power cut the new connection replaces the dead one.
        self._instance = device.lasting("fleet_instance", lambda: secrets.token_hex(4))
        self._status_topic = topics.device(name, "status")
        availability = topics.device(name, "availability")
        self._connection = BrokerLink(broker, f"{name}-{self._instance}", availability, self._tell)
        self._client = client = self._connection.client
        self._updater = Updater(device, service.router.call, group, key, self._tell)
        self._fetcher = Fetcher(client, topics, group, self._updater, self._has_found_sensors)
        self._mailbox = mail.mailbox("mqtt")
        is_away = device.fact(AWAY_FACT) == "offline"
        self._publisher = Publisher(client, topics, name, self._mailbox, is_away)
        self._windows: list[Window] = []  # since the last readings
        self._readings_at = 0.0
        self._announced: DeviceStatus | None = None
        self._is_known = False  # to the broker and Home Assistant, since either last started
        self._has_twin = self._is_called = False
        client.message_callback_add(BIRTH_TOPIC, self._hear_birth)
        client.message_callback_add(topics.roll_call, self._hear_roll_call)
        client.message_callback_add(self._status_topic, self._hear_status)
        self._connection.open(self._greet)

    def summary(self) -> FleetStatus:
        """Give the fleet's part of the service's own status."""
        return FleetStatus(
            broker=str(self._broker),
            name=self._name,
            group=self._group,
            connected=self._connection.is_up,
            problem=self._connection.problem,
            release=self._updater.outcome,
            waiting=self._mailbox.waiting,
        )

    def hear(self, results: Sequence[Output]) -> None:
        """Gather the windows, and publish the status and the readings when they are due."""
        self._windows += [each for each in results if isinstance(each, Window)]
        self._announce()
        if self._publisher.is_away != (self._service.device.fact(AWAY_FACT) == "offline"):
            said = "offline" if self._publisher.is_away else "online"
            with suppress(StoreError):
                self._service.device.set_fact(AWAY_FACT, said)
        if (now := time.monotonic()) >= self._readings_at + READINGS_S:
            self._readings_at = now
            self._send_readings()

    def close(self) -> None:
        """Send what is left, and leave the broker."""
        self._publisher.close()
        self._fetcher.close()
        self._announce()
        self._connection.close()

    def _send_readings(self) -> None:
        """A model with long hops gives none in most periods. Its latest stands while current."""
        latest, windows, self._windows = self._service.feed.latest, self._windows, []
        if self._connection.is_up and self._announced and self._announced.model:
            hours = round(self._service.condition().running_s / 3600, 2)
            readings = _highest((windows or [latest]) if latest else [], hours)
            topic = self._broker.topics.device(self._name, "readings")
            self._client.publish(topic, msgspec.json.encode(readings))

    def _announce(self) -> None:
        """Publish what has changed in the status, and in the entities of Home Assistant."""
        if not self._connection.is_up:
            return
        before, self._is_known = self._announced if self._is_known else None, True
        model, status, messages = self._service.device.view.model, self._status(), {}
        if before is None or (before.model, before.classes) != (status.model, status.classes):
            messages = discovery_messages(self._broker.topics, self._name, model)
        if self._is_called:
            self._is_called, before = False, None
            messages[self._broker.topics.device(self._name, "availability")] = ONLINE
        if before != status:
            messages[self._status_topic] = msgspec.json.encode(status)
        for topic, payload in messages.items():
            self._client.publish(topic, payload, retain=True)
        self._announced = status

    def _status(self) -> DeviceStatus:
        view, feed = self._service.device.view, self._service.feed
        under_way, sensors = feed.under_way, list(map(_sensor_status, self._service.pump.health()))
        problems: list[str | None] = [
            f"{sensor.name}: {sensor.problem}" for sensor in sensors if sensor.problem
        ]
        actions: Any = self._service.reporters.get("actions", list)()
        problems += [  # not their words, which may repeat what a program printed
            f"The action {each.name} has a problem; see 'fieldelm status' on the device."
            for each in actions
            if each.problem
        ]
        problems += [self._mailbox.outbox.problem, view.card.warning, view.rolled_back]
        alarm = next((each for each in under_way if isinstance(each, Alarm)), None)
        return DeviceStatus(
            version=1,
            instance=self._instance,
            group=self._group,
            model=view.model.manifest.id if view.model else None,
            classes=list(view.model.classes) if view.model else [],
            lessons=len(view.lessons),
            label=next((each.label for each in under_way if isinstance(each, Event)), None),
            sensors=sensors,
            problem=next(filter(None, problems), None),
            events_dropped=self._mailbox.dropped,
            release=self._updater.outcome,
            newest_signed=self._updater.newest_signed,
            knowledge=view.knowledge,
            piece_format=PIECE_FORMAT,
            state=_state(feed),
            condition=self._service.condition().state,
            alarm=AlarmStatus(alarm.change, alarm.label, alarm.level) if alarm else None,
        )

    def _has_found_sensors(self) -> bool:
        """A release that waited for this start must be checked against the sensors too."""
        pump = self._service.pump
        is_finding = any(each.state in ("searching", "listening") for each in pump.health())
        is_late = time.monotonic() > self._began_at + FINDING_SENSORS_S
        return is_late or (pump.polled_at > self._began_at and not is_finding)

    def _greet(self) -> None:
        self._is_known = False
        self._publisher.hear_login()
        topics = BIRTH_TOPIC, self._status_topic, self._broker.topics.roll_call
        self._client.subscribe([(topic, 0) for topic in topics])
        self._fetcher.subscribe()

    def _hear_birth(self, _: Any, __: Any, message: MQTTMessage) -> None:
        """A retained word comes again at each login, so it counts only if it is news."""
        is_online = message.payload == ONLINE
        is_news = not message.retain or is_online == self._publisher.is_away
        if is_news and message.payload in (ONLINE, OFFLINE):
            self._is_known &= not is_online
            self._publisher.hear_home_assistant(is_online)

    def _hear_roll_call(self, _: Any, __: Any, message: MQTTMessage) -> None:
        self._is_called = True

    def _hear_status(self, _: Any, __: Any, message: MQTTMessage) -> None:
        """Every Pi is called raspberrypi until someone names it."""
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            instance = msgspec.json.decode(message.payload, type=DeviceStatus).instance
            if instance != self._instance and not (message.retain or self._has_twin):
                self._has_twin = True
                self._tell(f"Another device is called {self._name} too. Give each its own --name.")

    def _tell(self, message: str) -> None:
        self._service.feed.publish([Notice(message, heading="MQTT")])


def _sensor_status(sensor: Health) -> SensorStatus:
    trouble = None if sensor.state == "streaming" else f"It is {sensor.state}."
    problem = sensor.problem or next(iter(sensor.faults.values()), trouble)
    return SensorStatus(sensor.name, sensor.state, problem)


def _state(feed: Feed) -> State:
    """Only a sound window with a score is normal."""
    latest, under_way = feed.latest, {each.type for each in feed.under_way}
    if "alarm" in under_way:
        return "alarm"
    if "outage" in under_way or (latest and not _is_sound(latest)):
        return "sensor_fault"
    if latest is None:
        return "waiting"
    return "classifying" if latest.anomaly is None else "normal"


def _is_sound(window: Window) -> bool:
    """A window that has a score in spite of a fault, such as clipping, still counts."""
    return not window.faults or window.anomaly is not None


def _highest(windows: Sequence[Window], running_hours: float) -> Readings:
    def of(field: str) -> float | None:
        values = (getattr(window, field) for window in windows if _is_sound(window))
        return max((value for value in values if value is not None), default=None)

    return Readings(of("anomaly"), of("rms"), of("max_temperature"), of("velocity"), running_hours)
