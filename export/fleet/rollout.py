"""Publishes a release to a group, and follows it until the devices have reported back."""

import time
from contextlib import closing, suppress
from typing import Any

from edge.api.model import Model
from edge.fleet.broker import Broker
from edge.fleet.pieces import PIECE_FORMAT
from edge.fleet.release import Release, digest, sign, verify
from edge.model.archive import unpack_model
from edge.progress import Progress
from edge.protocol.delivery import Outcome
from export.fleet.keys import next_counter, private_key
from export.fleet.session import BrokerSession, FleetDevice, devices_in
from export.fleet.upload import Upload
from firmware_bridge.errors import DeviceUnreachableError, FieldelmError, ModelRefusedError

REDIAL_S = 1.0
LOOK_S = 0.2


class Rollout:
    """One push to a group. The release stays on the broker for the devices that are offline."""

    def __init__(
        self, broker: Broker, group: str, model: bytes, force: bool, progress: Progress
    ) -> None:
        self._model_id = Model(unpack_model(model)).manifest.id  # refused here, not by all
        self._broker, self._group, self._progress = broker, group, progress
        self._model, self._force, self._key = model, force, private_key()
        self._release_topic = broker.topics.group(group, "release")
        self._heard: dict[str, bytes] = {}
        self._awaited: set[str] = set()  # everyone who was online at some time
        self._upload: Upload | None = None
        self._counter, self._signed = 0, b""
        self._published_at: float | None = None

    @property
    def is_out(self) -> bool:
        """Whether the release was signed, and so may have reached the devices."""
        return bool(self._signed)

    def run(self, timeout_s: float) -> dict[str, Any]:
        """Publish, and wait up to ``timeout_s`` for the devices, or in a pause of the upload."""
        while True:
            try:
                with closing(BrokerSession(self._broker, self._heard)) as session:
                    self._publish(session)
                    self._published_at = self._published_at or time.monotonic()
                    self._follow(session, self._published_at + timeout_s)
                    return self._result()
            except DeviceUnreachableError as error:
                if self._upload is None:
                    raise
                if time.monotonic() > (self._published_at or self._upload.advanced_at) + timeout_s:
                    state = "may not have reached every device" if self._signed else "is not out"
                    raise DeviceUnreachableError(
                        f"{error} The release {state}. Push again: an upload carries on where it "
                        "stopped."
                    ) from error
                self._progress("Waiting for the broker", 0, 1)
                time.sleep(REDIAL_S)

    def _publish(self, session: BrokerSession) -> None:
        """Upload the model and publish its release, unless the broker still has that."""
        self._heard.pop(self._release_topic, None)
        session.subscribe([self._release_topic])
        session.find_devices()
        self._awaited |= {device.name for device in self._devices() if device.online}
        current = self._verified(self._heard.get(self._release_topic, b""))
        if self._signed and current and current.counter >= self._counter:
            return
        replaced = current.pieces if current else None
        if self._upload is None:
            slot = 1 if replaced and replaced.slot == 0 else 0
            self._upload = Upload(
                self._model, self._broker.topics, self._group, slot, self._progress
            )
        self._upload.send(session)
        self._signed = self._signed or self._sign(self._upload)
        session.retain({self._release_topic: self._signed})
        self._heard.pop(self._release_topic, None)
        session.subscribe([self._release_topic])
        if self._heard.get(self._release_topic) != self._signed:
            raise FieldelmError(
                f"The broker did not keep {self._release_topic}. Check that this user may read and "
                "write that topic, and that nobody else is pushing to the group."
            )
        self._upload.tidy(session, replaced)

    def _sign(self, upload: Upload) -> bytes:
        """Sign the next release. Only signed counters count, so the broker cannot run them up."""
        known = [(device.status.newest_signed or "").encode() for device in self._devices()]
        releases = map(self._verified, [*known, self._heard.get(self._release_topic, b"")])
        self._counter = next_counter(above=max(each.counter if each else 0 for each in releases))
        release = Release(
            self._group,
            self._counter,
            self._model_id,
            digest(self._model),
            self._force,
            pieces=upload.pieces,
        )
        return sign(release, self._key)

    def _verified(self, signed: bytes) -> Release | None:
        with suppress(ModelRefusedError):
            release = verify(signed, self._key.public_key())
            return release if release.group == self._group else None
        return None

    def _follow(self, session: BrokerSession, deadline: float) -> None:
        while time.monotonic() < deadline:
            devices = self._devices()
            self._awaited |= {device.name for device in devices if device.online}
            self._awaited &= {device.name for device in devices}
            done = self._awaited & {each.name for each in devices if self._has_verdict(each)}
            self._progress("Waiting for the devices", len(done), len(self._awaited))
            if done == self._awaited:
                return
            session.listen(LOOK_S)

    def _devices(self) -> list[FleetDevice]:
        devices = devices_in(self._heard, self._broker.topics)
        return [device for device in devices if device.status.group == self._group]

    def _outcome(self, device: FleetDevice) -> Outcome:
        """What has become of this release on the device, as far as is known."""
        outcome, release = device.status.release, digest(self._signed)
        if outcome is None or outcome.digest != release:
            outcome = Outcome(release, "pending")
        if outcome.state == "pending" and device.status.piece_format < PIECE_FORMAT:
            error = "Its fieldelm is too old. Upgrade it with 'fieldelm flash', and it takes this."
            return Outcome(release, "refused", error=error)
        return outcome

    def _has_verdict(self, device: FleetDevice) -> bool:
        return self._outcome(device).state != "pending"

    def _result(self) -> dict[str, Any]:
        return {
            "model": self._model_id,
            "group": self._group,
            "release": self._counter,
            "devices": [self._device_result(device) for device in self._devices()],
        }

    def _device_result(self, device: FleetDevice) -> dict[str, Any]:
        outcome = self._outcome(device)
        unheard = "silent" if device.name in self._awaited else "offline"
        return {
            "name": device.name,
            "state": unheard if outcome.state == "pending" else outcome.state,
            "model": device.status.model,
            "lessons_carried": outcome.lessons_carried,
            "lessons_unusable": outcome.lessons_unusable,
            "error": outcome.error,
            "fetched_percent": outcome.fetched_percent,
        }
