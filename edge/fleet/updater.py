"""Takes releases from the broker, which is trusted with nothing.

``Updater`` decides what a device takes, and ``Fetcher`` brings it what it asks for.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec import Struct
from msgspec.structs import replace
from paho.mqtt.client import Client, MQTTMessage

from edge.device.device import Device
from edge.device.folder import StoreError
from edge.fleet.pieces import Download
from edge.fleet.release import Release, digest, verify
from edge.fleet.topics import Topics
from edge.protocol.delivery import Outcome
from edge.protocol.lessons import Push, Swapped
from edge.service.feed import supervised
from firmware_bridge.errors import FieldelmError, ModelRefusedError

RELEASE_FACT = "fleet_release"
PATIENCE_S = 45.0  # for one piece, before it is asked for again
CLOSING_S = 60.0  # for a push that is being checked


class _Handled(Struct, frozen=True):
    """The newest genuine release that was pushed here, whether or not the model passed."""

    signed: str
    outcome: Outcome


class Updater:
    """Checks and applies releases, on one thread. Its attributes may be read from any."""

    def __init__(
        self,
        device: Device,
        call: Callable[[Push], Swapped],
        group: str,
        key: Ed25519PublicKey | None,
        tell: Callable[[str], None],
    ) -> None:
        self._device, self._call, self._group, self._key = device, call, group, key
        self._tell = tell
        self._handled = self._recall()
        self._signed = b""  # the release that is being downloaded
        self.download: Download | None = None
        self.outcome = self._handled.outcome if self._handled else None

    @property
    def newest_signed(self) -> str | None:
        """The newest genuine release that came here, as it was signed."""
        return self._handled.signed if self._handled else None

    def take_release(self, message: bytes) -> None:
        """Begin to download the release's model, if the release is genuine and new."""
        if self._handled and self._handled.outcome.digest == digest(message):
            self.outcome = self._handled.outcome  # as at every reconnection
            return
        if self.download is None or message != self._signed:
            try:
                release = self._genuine(message)
                self._check_order(release)
                self.download, self._signed = Download(self._device.folder, release), message
            except ModelRefusedError as error:
                self._report(Outcome(digest(message), "refused", error=str(error)))
                return
        self.report_pending(self.download)

    def take_part(self, download: Download, payload: bytes) -> None:
        """Add the part that the download wants, and push the model once it is complete."""
        refusal = self._outcome_of(download, state="refused")
        try:
            download.take(payload)
            self.report_pending(download)
            if download.wanted is None:
                self._apply(download, refusal)
        except ModelRefusedError as error:  # the download stays open: the right part may follow
            self._report(replace(refusal, error=str(error)))
        except OSError as error:  # not remembered, so it is tried again at the next connection
            self._discard(download)
            cause = f"Cannot store the model in {download.path}: {error.strerror}."
            self._report(replace(refusal, error=f"{cause} Free some space, and push again."))

    def report_pending(self, download: Download, delay: str | None = None) -> None:
        """Say how far a download has come, and what delays it."""
        percent = download.percent
        self._report(
            self._outcome_of(download, state="pending", error=delay, fetched_percent=percent)
        )

    def _apply(self, download: Download, refusal: Outcome) -> None:
        try:
            with download.path.open("rb") as model:
                reply = self._call(Push(model, download.release.force))
        except FieldelmError as error:
            outcome = replace(refusal, error=str(error))
        else:
            carried, unusable = reply.lessons_carried, len(reply.lessons_unusable)
            outcome = replace(
                refusal, state="applied", lessons_carried=carried, lessons_unusable=unusable
            )
        self._handled = _Handled(self._signed.decode(), outcome)
        with suppress(StoreError):  # after a restart it is pushed again, which does no harm
            self._device.set_fact(RELEASE_FACT, msgspec.json.encode(self._handled).decode())
        self._discard(download)
        self._report(outcome)

    def _discard(self, download: Download) -> None:
        self.download = None
        with suppress(OSError):
            download.path.unlink()

    def _outcome_of(self, download: Download, **fields: Any) -> Outcome:
        release = download.release
        return Outcome(digest(self._signed), counter=release.counter, model=release.model, **fields)

    def _genuine(self, message: bytes) -> Release:
        if self._key is None:
            raise ModelRefusedError(
                "This device trusts no key, so it takes no model from the broker. Flash it with "
                "--mqtt, or run it with --fleet-key."
            )
        release = verify(message, self._key)
        if release.group != self._group:
            raise ModelRefusedError(
                f"The release was signed for the group {release.group}, not {self._group}."
            )
        return release

    def _check_order(self, release: Release) -> None:
        if self.download:
            newest = self.download.release.counter
        else:
            newest = (self._handled.outcome.counter or 0) if self._handled else 0
        if release.counter <= newest:
            raise ModelRefusedError(
                f"Release {release.counter} is not newer than release {newest}, which this device "
                "has seen, so it may be a replay. To go back to an older model, push it again."
            )

    def _recall(self) -> _Handled | None:
        """The stored release. Under another key or in another group, the count starts anew."""
        if fact := self._device.fact(RELEASE_FACT):
            handled = msgspec.json.decode(fact, type=_Handled)
            with suppress(ModelRefusedError):
                self._genuine(handled.signed.encode())
                return handled
        return None

    def _report(self, outcome: Outcome) -> None:
        if outcome != self.outcome and outcome.state == "refused":
            self._tell(f"A release from the broker was refused. {outcome.error}")
        elif outcome.state == "applied":
            self._tell(
                f"Release {outcome.counter} from the broker: model {outcome.model} is active."
            )
        self.outcome = outcome


class Fetcher:
    """Subscribes to one part at a time, so that pings and events wait behind one piece at most.

    Only the newest message on each wanted topic is kept, so a flood cannot fill the memory.
    """

    def __init__(
        self,
        client: Client,
        topics: Topics,
        group: str,
        updater: Updater,
        is_ready: Callable[[], bool],
    ) -> None:
        """No release is read until ``is_ready``."""
        self._is_ready = is_ready
        self._client, self._topics, self._group, self._updater = client, topics, group, updater
        self._release = topics.group(group, "release")
        self._wanted = ""  # the topic of a part
        self._unread: dict[str, bytes] = {}
        self._arrived, self._stop = threading.Event(), threading.Event()
        client.on_message = self._keep
        self._thread = supervised("releases", self._run, self._stop)

    def subscribe(self) -> None:
        """Ask for the retained release and parts, which makes good whatever a cut lost."""
        self._client.subscribe([(topic, 0) for topic in (self._release, self._wanted) if topic])

    def close(self) -> None:
        """Stop, once a push that is being checked has ended."""
        self._stop.set()
        self._arrived.set()
        self._thread.join(CLOSING_S)

    def _keep(self, _: Any, __: Any, message: MQTTMessage) -> None:
        # An empty message only clears its topic.
        if message.payload and message.topic in (self._release, self._wanted):
            self._unread[message.topic] = bytes(message.payload)
            self._arrived.set()

    def _run(self) -> None:
        while not self._stop.wait(0.1) and not self._is_ready():
            pass
        while not self._stop.is_set():
            has_arrived = self._arrived.wait(PATIENCE_S)
            self._arrived.clear()
            if not self._stop.is_set():
                (self._read if has_arrived else self._ask_again)()

    def _read(self) -> None:
        updater, download = self._updater, self._updater.download
        if release := self._unread.pop(self._release, None):
            updater.take_release(release)
        if updater.download is not download:  # whatever has come was part of an earlier release
            self._ask()
        elif download and (payload := self._unread.pop(self._wanted, None)):
            part = download.wanted
            updater.take_part(download, payload)
            if not (updater.download and download.wanted == part):
                self._ask()

    def _ask_again(self) -> None:
        download, outcome = self._updater.download, self._updater.outcome
        if download and outcome and outcome.state == "pending" and self._client.is_connected():
            delay = (
                f"The broker does not send {self._wanted}. Check that the device may read that "
                "topic, and push again."
            )
            self._updater.report_pending(download, delay)
            self._ask()

    def _ask(self) -> None:
        """Subscribe to the part that is wanted now, in place of the last."""
        before, download, self._wanted = self._wanted, self._updater.download, ""
        if before:
            self._client.unsubscribe(before)
            self._unread.pop(before, None)
        if download and download.wanted is not None:
            self._wanted = self._topics.piece(self._group, download.pieces.slot, download.wanted)
            self._client.subscribe(self._wanted)
