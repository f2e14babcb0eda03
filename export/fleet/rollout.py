"""Publishes a model to a group, and follows it until the devices have reported back."""

import time
from contextlib import closing, suppress
from typing import Any

from edge.fleet.broker import Broker
from edge.fleet.release import Release, digest, sign, verify
from edge.fleet.report import Outcome
from edge.model.archive import unpack_model
from edge.model.model import Model
from edge.progress import Progress
from edge.service.protocol import Push
from export.fleet.keys import next_counter, private_key
from export.fleet.roster import Entry, device_topics, roster
from export.fleet.session import Session
from firmware_bridge.errors import DeviceUnreachableError, FieldelmError, ModelRefusedError

REDIAL_S = 1.0
LOOK_S = 0.2
MAX_UPLOADS = 5


class Rollout:
    def __init__(self, broker: Broker, group: str, push: Push, progress: Progress) -> None:
        self._model_id = Model(unpack_model(push.model)).manifest.id  # refused here, not by all
        self._broker, self._group, self._push, self._progress = broker, group, push, progress
        self._key = private_key()
        self._release_topic = broker.topics.group(group, "release")
        self._heard: dict[str, bytes] = {}
        self._awaited: set[str] = set()  # everyone who was online at some time
        self._counter, self._signed = 0, b""
        self._uploads = 0

    def run(self, timeout_s: float) -> dict[str, Any]:
        """The release stays on the broker for those who are offline."""
        is_published, deadline = False, time.monotonic() + timeout_s
        while True:
            try:
                with closing(Session(self._broker, self._heard)) as session:
                    self._publish(session)
                    if not is_published:
                        is_published, deadline = True, time.monotonic() + timeout_s
                    self._follow(session, deadline)
                    return self._result()
            except DeviceUnreachableError as error:
                if not self._signed:
                    raise
                if time.monotonic() > deadline or self._uploads >= MAX_UPLOADS:
                    raise DeviceUnreachableError(
                        f"{error} The release may not have reached every device: push again. "
                        "A broker also hangs up on a model above its size limit."
                    ) from error
                self._progress("Waiting for the broker", 0, 1)
                time.sleep(REDIAL_S)

    def _publish(self, session: Session) -> None:
        """A broker that restarted may have forgotten the release, and is then given it again."""
        self._heard.pop(self._release_topic, None)
        session.subscribe([self._release_topic, *device_topics(self._broker.topics)])
        self._awaited |= {entry.name for entry in self._members() if entry.online}
        if not self._signed:
            self._sign()
        if self._counter_of(self._heard.get(self._release_topic, b"")) >= self._counter:
            return
        self._uploads += 1
        self._progress("Publishing", 0, 1)
        model_topic = self._broker.topics.group(self._group, "model")
        self._retain(session, model_topic, self._push.model)
        session.unsubscribe(model_topic)
        self._retain(session, self._release_topic, self._signed)

    def _sign(self) -> None:
        """Only signed counters are believed, so the broker cannot run the count up."""
        known = [(entry.report.newest_signed or "").encode() for entry in self._members()]
        known.append(self._heard.get(self._release_topic, b""))
        self._counter = next_counter(above=max(map(self._counter_of, known)))
        model, force = self._push.model, self._push.force
        release = Release(self._group, self._counter, self._model_id, digest(model), force)
        self._signed = sign(release, self._key)

    def _counter_of(self, signed: bytes) -> int:
        with suppress(ModelRefusedError):
            release = verify(signed, self._key.public_key())
            return release.counter if release.group == self._group else 0
        return 0

    def _retain(self, session: Session, topic: str, payload: bytes) -> None:
        """It is read back, because a broker acknowledges even what it throws away."""
        session.retain(topic, payload)
        session.subscribe([topic], len(payload))
        if self._heard.pop(topic, None) != payload:
            raise FieldelmError(
                f"The broker did not keep {topic} ({len(payload):,} bytes). Check its message size "
                "limit, and that this user may read and write that topic."
            )

    def _follow(self, session: Session, deadline: float) -> None:
        while time.monotonic() < deadline:
            members = self._members()
            self._awaited |= {entry.name for entry in members if entry.online}
            self._awaited &= {entry.name for entry in members}
            done = self._awaited & {entry.name for entry in members if self._verdict(entry)}
            self._progress("Waiting for the devices", len(done), len(self._awaited))
            if done == self._awaited:
                return
            until = time.monotonic() + LOOK_S
            while time.monotonic() < until:
                session.listen()

    def _members(self) -> list[Entry]:
        entries = roster(self._heard, self._broker.topics)
        return [entry for entry in entries if entry.report.group == self._group]

    def _verdict(self, entry: Entry) -> Outcome | None:
        outcome = entry.report.release
        is_final = outcome and outcome.digest == digest(self._signed) and outcome.state != "pending"
        return outcome if is_final else None

    def _result(self) -> dict[str, Any]:
        return {
            "model": self._model_id,
            "group": self._group,
            "release": self._counter,
            "devices": [self._device_result(entry) for entry in self._members()],
        }

    def _device_result(self, entry: Entry) -> dict[str, Any]:
        verdict = self._verdict(entry)
        unheard = "silent" if entry.name in self._awaited else "offline"
        return {
            "name": entry.name,
            "state": verdict.state if verdict else unheard,
            "model": entry.report.model,
            "lessons_carried": verdict.lessons_carried if verdict else None,
            "lessons_unusable": verdict.lessons_unusable if verdict else None,
            "error": verdict.error if verdict else None,
        }
