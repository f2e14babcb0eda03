"""Turns each start, rise and end into a message, and puts it in the mailbox of each receiver.

- Whoever was told of a start is told of its rises, and of its end exactly once.
- A span and its messages are stored in one transaction, so a kill cannot part them. So are a
  daily report and its day.
- A message's id follows from its span's, so one that is made again keeps its id.
"""

import socket
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from edge.engine.results import Alarm, Event, Outage, Output
from edge.engine.spans import key_of
from edge.service.clock import Clock
from edge.service.feed import TICK_S
from edge.service.outbox import Outbox, Statement
from edge.service.wording import sentence

Change = Event | Alarm | Outage
Message = dict[str, Any]  # the JSON that a receiver gets
_Phases = Callable[[str], Collection[str]]  # those that a receiver wants of each type of line

MAX_EVENTS = 100_000
MEND_EVERY_S = 30.0
MOST_COUNTED = 1000
_ALARM = "alarm/"  # its key among the spans
_WAITING = "FROM messages WHERE receiver = ? AND number > ? ORDER BY number LIMIT ?"


class Mailbox:
    """What waits for one receiver, in order. Past ``limit`` the oldest events go, and only they."""

    def __init__(
        self,
        name: str,
        outbox: Outbox,
        limit: int,
        date: Callable[[Message], object] = lambda _: None,
    ) -> None:
        self.name, self.outbox, self.dropped = name, outbox, 0
        self.changed = threading.Event()
        self._limit, self._date = limit, date
        [[last]] = outbox.read("SELECT max(number) FROM messages WHERE receiver = ?", name)
        self._inherited = self._last = last or 0
        self._done = 0

    @property
    def waiting(self) -> int:
        """How many messages wait, up to ``MOST_COUNTED``."""
        query = f"SELECT count(*) FROM (SELECT 1 {_WAITING})"
        return int(self.outbox.read(query, self.name, self._done, MOST_COUNTED)[0][0])

    def peek(self, count: int, after: int = 0) -> dict[int, Message]:
        """Give the oldest messages, by number."""
        query, messages = f"SELECT number, payload {_WAITING}", {}
        for number, payload in self.outbox.read(query, self.name, max(after, self._done), count):
            try:
                messages[number] = msgspec.json.decode(payload, type=Message)
                if number > self._inherited:
                    self._date(messages[number])
            except (ValueError, TypeError, KeyError, msgspec.DecodeError):  # a failing card's work
                messages.pop(number, None)
                self.take_out(number)
                self.dropped += 1
                return messages or self.peek(count, number)
        return messages

    def wait_until_empty(self, deadline: float, is_working: Callable[[], bool]) -> None:
        """Give the sender until a monotonic time, as long as its receiver takes messages."""
        while self.waiting and is_working() and time.monotonic() < deadline:
            time.sleep(0.02)

    def take_out(self, number: int) -> None:
        """Forget one message."""
        one = "DELETE FROM messages WHERE receiver = ? AND number = ?"
        self.outbox.write((one, [self.name, number]))

    def remove(self, last: int, at_once: bool = True) -> None:
        """Forget the messages up to this number: on the card at once, or with the next message."""
        self._done = max(self._done, last)
        if at_once:
            self.outbox.write(self._removal())

    def clear(self) -> None:
        """Forget all the messages."""
        if self._done < self._last:
            self.remove(self._last)

    def add(self, *messages: Message) -> None:
        """Add messages, in one write."""
        self.outbox.write(*(statement for each in messages for statement in self.adding(each)))
        self.added()

    def adding(self, message: Message) -> list[Statement]:
        """Give the statements that add a message. Call ``added`` once they are carried out."""
        self._last += 1
        row = self.name, self._last, message["type"] == "event", msgspec.json.encode(message)
        return [self._removal(), ("INSERT INTO messages VALUES (?, ?, ?, ?)", row)]

    def added(self) -> None:
        """Keep to the limit, and wake the sender."""
        surplus = "DELETE FROM messages WHERE receiver = ? AND number <= ? AND is_event"
        self.dropped += self.outbox.write((surplus, [self.name, self._last - self._limit]))
        self.changed.set()

    def _removal(self) -> Statement:
        return "DELETE FROM messages WHERE receiver = ? AND number <= ?", [self.name, self._done]


class _Told(Struct):
    """A span whose end is still to be told."""

    id: uuid.UUID
    line: Change  # its start, or its latest rise
    date: float | None  # of that line
    receivers: list[str]


class Mail:
    """The listener that fills the mailboxes. Open them all before it hears anything."""

    def __init__(
        self,
        outbox: Outbox,
        clock: Clock,
        device_name: str | None,
        under_way: Callable[[], Sequence[Change]] = tuple,
    ) -> None:
        self.device_name = device_name or socket.gethostname().partition(".")[0]
        self._outbox, self._memory, self._clock = outbox, Outbox(None), clock
        self._routes: dict[Mailbox, tuple[Callable[[Change], bool], _Phases]] = {}
        self._under_way, self._lock = under_way, threading.Lock()
        self._began = time.time() - clock.elapsed()  # all that there is while the clock is unset
        self._mended_s = 0.0
        self._told: dict[str, _Told] = {}
        for key, payload in outbox.read("SELECT key, payload FROM spans"):
            with suppress(ValueError, TypeError, msgspec.DecodeError):
                self._told[key] = msgspec.json.decode(payload, type=_Told)

    def mailbox(
        self,
        name: str,
        is_for: Callable[[Change], bool] = lambda _: True,
        phases: _Phases = lambda _: ("start", "rise", "end"),
        limit: int = MAX_EVENTS,
        is_stored: bool = True,
    ) -> Mailbox:
        """Open a receiver's mailbox, with whatever an earlier run left in it."""
        mailbox = Mailbox(name, self._outbox if is_stored else self._memory, limit, self._redate)
        self._routes[mailbox] = is_for, phases
        return mailbox

    def left_open(self) -> list[Change]:
        """Give the starts that have no end yet, timed before this run's stream."""
        starts = []
        for told in self._told.values():
            time_s = -max(time.time() - told.date, 0.001) if told.date else -0.001
            start_s = round(time_s - max(told.line.time - told.line.start, 0), 3)
            starts.append(replace(told.line, phase="start", time=round(time_s, 3), start=start_s))
        return starts

    def message(self, line: Change, span: uuid.UUID) -> Message:
        """Make the message for a line of a span."""
        step = line.level if isinstance(line, Alarm) and line.phase == "rise" else line.phase
        keys = {"id": str(uuid.uuid5(span, step)), "span": str(span)}
        return line.as_dict() | self._stamp(sentence(line)) | keys

    def report(self, mailbox: Mailbox, day: str, make: Callable[[], tuple[Message, str]]) -> None:
        """Send a day's report, unless that was done. ``make`` gives its keys and its text."""
        row = mailbox.name, day
        if mailbox.outbox.read("SELECT 1 FROM reports WHERE receiver = ? AND day = ?", *row):
            return
        keys, text = make()
        with self._lock:
            adding = mailbox.adding(keys | self._stamp(text) | {"id": str(uuid.uuid4())})
            mailbox.outbox.write(*adding, ("REPLACE INTO reports VALUES (?, ?)", row))
            mailbox.added()

    def waited_s(self) -> float:
        """Say for how long the oldest stored message has waited, through any restarts."""
        oldest = (x for box in self._routes if box.outbox.is_stored for x in box.peek(1).values())
        ages = (time.time() - datetime.fromisoformat(x["at"]).timestamp() for x in oldest)
        return max(map(abs, ages), default=0.0)

    def hear(self, results: Sequence[Output]) -> None:
        """Post each start, rise and end, and now and then mend a failed outbox."""
        for line in results:
            if isinstance(line, Change):
                with self._lock:
                    self._tell(line)
        for alarm in (span for span in self._under_way() if isinstance(span, Alarm)):
            told = self._told.get(_ALARM)
            if told and isinstance(told.line, Alarm) and told.line.label != alarm.label:
                with self._lock:  # an alarm may get its name late, and that has no line
                    told.line = replace(told.line, label=alarm.label)
                    self._tell(alarm)
        if self._clock.elapsed() > self._mended_s + MEND_EVERY_S:
            self._mended_s = self._clock.elapsed()
            self._outbox.mend()

    def tick_s(self) -> float | None:
        """Say how soon it must hear again. Only an open alarm or a failed outbox needs that."""
        return TICK_S if _ALARM in self._told or self._outbox.problem else None

    def close(self) -> None:
        """Do nothing: the senders go on for a moment, and then the outbox is closed."""

    def _tell(self, line: Change) -> None:
        """A start that was told before goes only to the receivers that are new since."""
        key, is_end = "/".join(key_of(line)), line.phase == "end"
        told = self._told.pop(key, None) or _Told(uuid.uuid4(), line, self._clock.date(), [])
        if line.phase == "rise":
            told.line, told.date = line, self._clock.date()
        statements: dict[Outbox, list[Statement]] = defaultdict(list)
        filled, is_kept = [], line.type != "event"
        for mailbox, (is_for, phases) in self._routes.items():
            if mailbox.name in told.receivers:
                news = None if line.phase == "start" else line
            elif not is_end and is_for(line):
                news = replace(line, phase="start")
                told.receivers.append(mailbox.name)
            else:
                continue
            is_kept |= mailbox.outbox.is_stored and "end" in phases(line.type)
            if news and news.phase in phases(line.type):
                statements[mailbox.outbox] += mailbox.adding(self.message(news, told.id))
                filled.append(mailbox)
        stored = statements[self._outbox]
        if is_end:
            stored.append(("DELETE FROM spans WHERE key = ?", [key]))
        else:
            self._told[key] = told
            if is_kept:  # an event is worth a write only if its end must arrive
                stored.append(
                    ("REPLACE INTO spans VALUES (?, ?)", [key, msgspec.json.encode(told)])
                )
        for outbox, batch in statements.items():
            outbox.write(*batch)
        for mailbox in filled:
            mailbox.added()

    def _stamp(self, text: str) -> Message:
        date = self._clock.date()
        return {
            "device": self.device_name,
            "at": _iso(datetime.fromtimestamp(date or self._began + self._clock.elapsed(), UTC)),
            "clock_set": date is not None,
            "text": f"{self.device_name}: {text}",
        }

    def _redate(self, message: Message) -> None:
        """The network that brings a message out often sets the clock too."""
        if not message["clock_set"] and (dating := self._clock.dating()):
            at = datetime.fromisoformat(message["at"]) + timedelta(0, dating.began - self._began)
            message.update(at=_iso(at), clock_set=True)


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")
