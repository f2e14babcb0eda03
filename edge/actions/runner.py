"""Carries out one action, on a thread of its own, so that it can hold up nothing but itself."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from edge.actions.effects import Effect, Pin, Program
from edge.actions.senders import Notification, SendError, Webhook, summary
from edge.actions.settings import Action
from edge.engine.results import Outage
from edge.protocol.delivery import ActionStatus
from edge.service.feed import supervised
from edge.service.mail import MAX_EVENTS, Change, Mail, Mailbox, Message
from firmware_bridge.errors import FieldelmError

FIRST_RETRY_S, LONGEST_RETRY_S, REFUSED_RETRY_S = 1.0, 60.0, 900.0
PROGRAM_EVENTS, PHONE_EVENTS = 16, 1000  # that may wait
MOST_SUMMED, MOST_PASSED_OVER = 2000, 10

_log = logging.getLogger(__name__)


class Runner:
    """An action at work: it counts its firings, and remembers why the last one failed."""

    def __init__(self, name: str, action: Action) -> None:
        self.name, self.action = name, action
        self.mailbox: Mailbox | None = None
        self._failing_since: float | None = None
        self._effect = _effect_of(action)
        self._busy_since: float | None = None
        self._fired = self._failed = 0
        self._problem: str | None = None
        self._is_refused = False
        self._stop = threading.Event()

    def check(self) -> None:
        """Find out now what would fail later. For a notification this takes some seconds."""
        try:
            self._effect.check()
        except FieldelmError as error:
            self._report(error)

    @property
    def failing_s(self) -> float:
        """For how long every firing has failed."""
        since = self._failing_since
        return time.monotonic() - since if since else 0.0

    def is_for(self, line: Change) -> bool:
        """Say whether the action is for the span that this line starts."""
        labels = self.action.labels
        is_named = isinstance(line, Outage) or not labels or line.label in labels
        return line.type in self.action.causes and is_named

    def serve(self, mail: Mail) -> None:
        """Act on the mail from now on. A program's is not stored, so it is never stale."""
        action = self.action
        limit = PROGRAM_EVENTS if action.run else PHONE_EVENTS if action.notify else MAX_EVENTS
        self.mailbox = mailbox = mail.mailbox(
            f"action {self.name}", self.is_for, action.phases, limit, is_stored=not action.run
        )
        supervised(mailbox.name, lambda: self._keep_sending(mailbox), self._stop)

    def repeat(self, is_due: Callable[[], bool], every_s: float) -> None:
        """Fire every so often from now on, as long as ``is_due``."""

        def work() -> None:
            wait_s = 0.0
            while not self._stop.wait(wait_s):
                wait_s = min(every_s, FIRST_RETRY_S)
                if is_due():
                    self.fire([{}])
                    wait_s = every_s

        supervised(f"action {self.name}", work, self._stop)

    def fire(self, messages: Sequence[Message], is_trial: bool = False) -> Exception | None:
        """Act at once, and return the error if that failed. Only a notification takes several."""
        messages = [each | {"action": self.name, "trial": is_trial} for each in messages]
        self._busy_since = time.monotonic()
        self._fired += self.action.pin is None or messages[0]["phase"] != "end"
        try:
            self._effect.perform(summary(messages) if self.action.notify else messages[0])
        except Exception as error:  # whatever it was, it must show in the status
            self._failed += 1
            self._report(error)
            return error
        finally:
            self._busy_since = None
        self._problem, self._is_refused, self._failing_since = None, False, None
        if is_trial and self.mailbox:
            self.mailbox.changed.set()  # it works again, so what waits can go
        return None

    def status(self) -> ActionStatus:
        """Report on the action."""
        since = self._busy_since
        return ActionStatus(
            name=self.name,
            on=list(self.action.causes),
            labels=list(self.action.labels),
            does=self.action.target,
            fired=self._fired,
            failed=self._failed,
            dropped=self.mailbox.dropped if self.mailbox else 0,
            waiting=self.mailbox.waiting if self.mailbox else 0,
            busy_s=None if since is None else round(time.monotonic() - since, 1),
            held=self._effect.is_held,
            problem=self._problem,
            refused=self._is_refused,
        )

    def close(self, deadline: float) -> None:
        """Finish what waits, until ``deadline``; then end the program or let go of the pin."""
        if self.mailbox:
            while self.mailbox.waiting and not self._problem and time.monotonic() < deadline:
                time.sleep(0.02)
        self._stop.set()
        if self.mailbox:
            self.mailbox.changed.set()
        self._effect.close()

    def _keep_sending(self, mailbox: Mailbox) -> None:
        retry_s = FIRST_RETRY_S
        while not self._stop.is_set():
            mailbox.changed.clear()
            if not (
                waiting := mailbox.peek(MOST_SUMMED if self.action.notify else MOST_PASSED_OVER)
            ):
                mailbox.changed.wait(LONGEST_RETRY_S)
            elif (error := self._send(mailbox, waiting)) is None:
                retry_s = FIRST_RETRY_S
            elif isinstance(error, SendError) and error.wait_s:
                self._stop.wait(max(error.wait_s, FIRST_RETRY_S))
            else:
                retry_s = min(retry_s, REFUSED_RETRY_S if self._is_refused else LONGEST_RETRY_S)
                mailbox.changed.wait(retry_s)  # a new message is worth a try at once
                retry_s *= 2

    def _send(self, mailbox: Mailbox, waiting: dict[int, Message]) -> Exception | None:
        """A message is given up only if its receiver finds fault with it, and takes a later one."""
        if self.action.notify:
            if (error := self.fire(list(waiting.values()))) is None:
                mailbox.remove(max(waiting))
            return error
        for passed_over, (number, message) in enumerate(waiting.items()):
            error = self.fire([message])
            if error is None or self.action.run:
                mailbox.remove(number)
                mailbox.dropped += passed_over
                return None
            if not (isinstance(error, SendError) and error.blames_message):
                break
        return error

    def _report(self, error: Exception) -> None:
        if str(error) != self._problem and not self._stop.is_set():
            is_bug = not isinstance(error, FieldelmError)
            _log.warning("The action %s failed. %s", self.name, error, exc_info=is_bug)
        self._problem = str(error)
        self._failing_since = self._failing_since or time.monotonic()
        self._is_refused = not isinstance(error, SendError) or error.is_refused


def _effect_of(action: Action) -> Effect:
    if action.url:
        return Notification(action) if action.notify else Webhook(action)
    return Program(action) if action.pin is None else Pin(action)
