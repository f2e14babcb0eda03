"""Puts a model on a broker: in pieces, and whole for the devices that predate pieces."""

import re
import time
from typing import Literal

from edge.fleet.broker import KEEPALIVE_S
from edge.fleet.pieces import PIECE_BYTES, cut
from edge.fleet.release import Pieces
from edge.fleet.topics import Topics
from edge.progress import Progress
from export.fleet.session import BrokerSession
from firmware_bridge.errors import FieldelmError

COUNT_EVERY_S = 1.0  # between notes of how far the upload has come
MAX_TRIES = 5  # at one message, each ended by a lost connection
ASSUMED_BYTES_PER_S = 50_000  # until the link has been timed
# The whole model goes unasked, for an older device that may join later, unless it takes longer
# than this. An older host would have lost its connection by then.
UNASKED_WHOLE_S = 2.5 * KEEPALIVE_S


class Upload:
    """Each call of ``send`` carries on from what the broker holds, also from an earlier run."""

    def __init__(
        self, model: bytes, topics: Topics, group: str, slot: int, progress: Progress
    ) -> None:
        self._model, self._progress = model, progress
        self._topics, self._group, self._slot = topics, group, slot
        self._pieces, self._index, self._parts = cut(model, slot)
        self._count_topic = topics.piece(group, slot, "uploaded")
        self.pieces: Pieces | None = None  # once the broker holds them
        self.whole_problem: str | None = None  # why older devices cannot have the model
        self.advanced_at = time.monotonic()
        self._tries: dict[str, int] = {}  # by topic, since the last that was acknowledged
        self._sent_bytes, self._sending_s = 0, 0.0

    def send(self, session: BrokerSession, has_older_devices: bool) -> None:
        self.pieces = self._pieces if self._send_pieces(session) else None
        is_needed = has_older_devices or self.pieces is None
        self.whole_problem = self._send_whole(session, is_needed)
        if self.whole_problem and self.pieces is None:
            raise FieldelmError(
                f"The broker did not keep even a few bytes on {self._count_topic}. Let this user "
                f"read and write {self._topics.prefix}/groups/#, and turn on retained messages."
            )

    def tidy(self, session: BrokerSession, replaced: Pieces | None) -> None:
        """Clear what is no longer needed, once the release is out."""
        stale = [self._count_topic]
        if replaced and replaced.slot != self._slot:
            group, slot = self._group, replaced.slot
            stale.append(self._topics.piece(group, slot, "index"))
            stale += [self._topics.piece(group, slot, number) for number in range(replaced.count)]
        session.retain(dict.fromkeys(stale, b""))

    def _send_pieces(self, session: BrokerSession) -> bool:
        """False if the broker keeps nothing on their topics, as under an older access list."""
        done, total = self._count_on_broker(session), len(self._parts)
        if done == 0:
            session.retain(self._count_message(0))
            if session.read([self._count_topic]) != [*self._count_message(0).values()]:
                return False
            self._send_checked(session, self._topic("index"), self._index)
        counted_at = time.monotonic()
        for number in range(done, total):
            self._progress("Publishing" if done == 0 else "Resuming the upload", number, total)
            # The first shows a limit on size, and the last a limit on what is kept in all.
            send = self._send_checked if number in (0, total - 1) else self._send
            send(session, self._topic(number), bytes(self._parts[number]))
            self.advanced_at = time.monotonic()
            if self.advanced_at > counted_at + COUNT_EVERY_S or number == total - 1:
                session.retain(self._count_message(number + 1))
                counted_at = self.advanced_at
        return True

    def _send_whole(self, session: BrokerSession, is_needed: bool) -> str | None:
        """Returns why the broker does not hold the model as one message, if that is known."""
        topic, size = self._topics.group(self._group, "model"), len(self._model)
        megabytes = f"{size / 1e6:.2g} MB" if size < 1e7 else f"{size / 1e6:.0f} MB"
        session.retain({topic: b""})  # or an older device would fetch the last release's
        if self._tries.get(topic, 0) >= (MAX_TRIES if is_needed else 1):
            return f"the broker hangs up on a message of {megabytes}"
        if not is_needed and self._sent_bytes and self._seconds_for(size) > UNASKED_WHOLE_S:
            return "none was sent, as the device joined after the upload"
        self._progress("Publishing it whole, for older devices", 0, 1)
        try:
            self._send(session, topic, self._model)
        finally:
            self.advanced_at = time.monotonic()
        if is_needed and not self._is_kept(session, topic, self._model):
            return f"the broker does not keep a message of {megabytes}"
        return None

    def _send_checked(self, session: BrokerSession, topic: str, payload: bytes) -> None:
        self._send(session, topic, payload)
        if not self._is_kept(session, topic, payload):
            raise FieldelmError(
                f"The broker did not keep {topic} ({len(payload):,} bytes). Its message size limit "
                f"must allow {PIECE_BYTES:,} bytes, and it must have room to retain the model."
            )

    def _send(self, session: BrokerSession, topic: str, payload: bytes) -> None:
        self._tries[topic] = self._tries.get(topic, 0) + 1
        if self._tries[topic] > MAX_TRIES:
            raise FieldelmError(
                f"The broker takes small messages, but the connection was lost {MAX_TRIES} times "
                f"on one of {len(payload):,} bytes. Its packet size limit must allow "
                f"{PIECE_BYTES + 1000:,} bytes. Raise it, or mend the link, and push again."
            )
        started = time.monotonic()
        session.retain({topic: payload}, 3 * self._seconds_for(len(payload)))
        del self._tries[topic]
        if len(payload) >= PIECE_BYTES:
            self._sent_bytes += len(payload)
            self._sending_s += time.monotonic() - started

    def _is_kept(self, session: BrokerSession, topic: str, payload: bytes) -> bool:
        """Read a message back, because a broker acknowledges even what it throws away."""
        return session.read([topic], 3 * self._seconds_for(len(payload))) == [payload]

    def _topic(self, part: int | Literal["index"]) -> str:
        return self._topics.piece(self._group, self._slot, part)

    def _seconds_for(self, size: int) -> float:
        if not self._sent_bytes:
            return size / ASSUMED_BYTES_PER_S
        return size * self._sending_s / self._sent_bytes

    def _count_message(self, count: int) -> dict[str, bytes]:
        """The message that says how many of this model's pieces the broker has acknowledged."""
        return {self._count_topic: f"{self._pieces.index_sha256} {count}".encode()}

    def _count_on_broker(self, session: BrokerSession) -> int:
        [message] = session.read([self._count_topic])
        found = re.fullmatch(rb"%b (\d{1,6})" % self._pieces.index_sha256.encode(), message or b"")
        return int(found[1]) if found else 0
