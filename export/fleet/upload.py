"""Puts a model on a broker, in pieces."""

import re
import time
from typing import Literal

from edge.fleet.pieces import PIECE_BYTES, cut
from edge.fleet.release import Pieces
from edge.fleet.topics import Topics
from edge.progress import Progress
from export.fleet.session import BrokerSession
from firmware_bridge.errors import FieldelmError

COUNT_EVERY_S = 1.0  # between notes of how far the upload has come
MAX_TRIES = 5  # at one message, each ended by a lost connection
ASSUMED_BYTES_PER_S = 50_000  # until the link has been timed


class Upload:
    """A model on its way to the broker."""

    def __init__(
        self, model: bytes, topics: Topics, group: str, slot: int, progress: Progress
    ) -> None:
        self._progress = progress
        self._topics, self._group, self._slot = topics, group, slot
        self.pieces, self._index, self._parts = cut(model, slot)
        self._count_topic = topics.piece(group, slot, "uploaded")
        self.advanced_at = time.monotonic()
        self._tries: dict[str, int] = {}  # by topic, since the last that was acknowledged
        self._sent_bytes, self._sending_s = 0, 0.0

    def tidy(self, session: BrokerSession, replaced: Pieces | None) -> None:
        """Clear what is no longer needed, once the release is out."""
        stale = [self._count_topic]
        if replaced and replaced.slot != self._slot:
            group, slot = self._group, replaced.slot
            stale.append(self._topics.piece(group, slot, "index"))
            stale += [self._topics.piece(group, slot, number) for number in range(replaced.count)]
        session.retain(dict.fromkeys(stale, b""))

    def send(self, session: BrokerSession) -> None:
        """Carry on from what the broker holds, also from an earlier run."""
        done, total = self._count_on_broker(session), len(self._parts)
        if done == 0:
            session.retain(self._count_message(0))
            if session.read([self._count_topic]) != [*self._count_message(0).values()]:
                raise FieldelmError(
                    f"The broker did not keep even a few bytes on {self._count_topic}. Let this "
                    f"user read and write {self._topics.prefix}/groups/#, and turn on retained "
                    "messages."
                )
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

    def _send_checked(self, session: BrokerSession, topic: str, payload: bytes) -> None:
        self._send(session, topic, payload)
        # A broker acknowledges even what it throws away.
        if session.read([topic], 3 * self._seconds_for(len(payload))) != [payload]:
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

    def _topic(self, part: int | Literal["index"]) -> str:
        return self._topics.piece(self._group, self._slot, part)

    def _seconds_for(self, size: int) -> float:
        if not self._sent_bytes:
            return size / ASSUMED_BYTES_PER_S
        return size * self._sending_s / self._sent_bytes

    def _count_message(self, count: int) -> dict[str, bytes]:
        """The message that says how many of this model's pieces the broker has acknowledged."""
        return {self._count_topic: f"{self.pieces.index_sha256} {count}".encode()}

    def _count_on_broker(self, session: BrokerSession) -> int:
        [message] = session.read([self._count_topic])
        found = re.fullmatch(rb"%b (\d{1,6})" % self.pieces.index_sha256.encode(), message or b"")
        return int(found[1]) if found else 0
