"""Carries out one action, on a thread of its own, so that it can hold up nothing but itself."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from edge.actions.effects import Effect, Holding, Program
from edge.actions.senders import Notification, SendError, Webhook, summary
from edge.actions.settings import Action
from edge.engine.results import Outage
from edge.protocol.delivery import ActionStatus
from edge.service.feed import supervised
from edge.service.mail import MAX_EVENTS, Change, Mail, Mailbox, Message
from firmware_bridge.errors import FieldelmError

FIRST_RETRY_S, LONGEST_RETRY_S, REFUSED_RETRY_S = 1.0, 60.0, 900.0
PROGRAM_EVENTS, PHONE_EVENTS = 16, 1000  # that may wait
MOST_SUMMED = 2000

_log = logging.getLogger(__name__)


class Runner:
    """An action at work: it counts its firings, and remembers why the last one failed.

    ``renamed`` gives today's name of each class that had another.
    """

    def __init__(
        self, name: str, action: Action, mail: Mail, renamed: Callable[[], Mapping[str, str]]
    ) -> None:
        self.name, self.action, self._renamed = name, action, renamed
        self.effect, self.stopped = _effect_of(action), threading.Event()
        self._busy_since: float | None = None
        self._fired = self._failed = 0
        self._error: Exception | None = None
        self._refused: dict[str, int] = {}  # by span, the first message that was found fault with
        self._tried_to = 0
        limit = PROGRAM_EVENTS if action.run else PHONE_EVENTS if action.notify else MAX_EVENTS
        self.mailbox: Mailbox | None = None
        if action.causes and action.pin is None:  # a program's mail is not stored, so never stale
            self.mailbox = mailbox = mail.mailbox(
                f"action {name}", self.is_for, action.phases, limit, is_stored=not action.run
            )
            supervised(mailbox.name, lambda: self._keep_sending(mailbox), self.stopped)

    @property
    def labels(self) -> list[str]:
        """The classes that it is for, under today's names; none means any."""
        return [self._renamed().get(label, label) for label in self.action.labels]

    def is_for(self, line: Change) -> bool:
        """Say whether the action is for the span that this line starts."""
        labels = *self.action.labels, *self.labels
        is_named = isinstance(line, Outage) or not labels or line.label in labels
        return line.type in self.action.causes and is_named

    def check(self) -> None:
        """Find out now what would fail later. For a notification this takes some seconds."""
        try:
            self.effect.check()
        except FieldelmError as error:
            self._report(error)

    def fire(self, messages: Sequence[Message], is_trial: bool = False) -> Exception | None:
        """Act at once, and return the error if that failed. Only a notification takes several."""
        messages = [each | {"action": self.name, "trial": is_trial} for each in messages]
        self._busy_since = time.monotonic()
        self._fired += self.action.pin is None or messages[0]["phase"] != "end"
        try:
            self.effect.perform(summary(messages) if self.action.notify else messages[0])
        except Exception as error:  # whatever it was, it must show in the status
            self._failed += 1
            self._report(error)
            return error
        finally:
            self._busy_since = None
        if not self._refused:
            self._error = None
        if is_trial and self.mailbox:
            self.mailbox.changed.set()  # it works again, so what waits can go
        return None

    def status(self) -> ActionStatus:
        """Report on the action."""
        since, error = self._busy_since, self._error
        return ActionStatus(
            name=self.name,
            on=list(self.action.causes),
            labels=self.labels,
            does=self.action.target,
            fired=self._fired,
            failed=self._failed,
            dropped=self.mailbox.dropped if self.mailbox else 0,
            waiting=self.mailbox.waiting if self.mailbox else 0,
            busy_s=None if since is None else round(time.monotonic() - since, 1),
            held=self.effect.is_held,
            problem=str(error) if error else None,
            refused=bool(error) and _will_last(error),
        )

    def close(self, deadline: float) -> None:
        """Finish what waits, until ``deadline``; then end the program or let go of the pin."""
        if self.mailbox:
            self.mailbox.wait_until_empty(deadline, lambda: not self._error)
        self.stopped.set()
        if self.mailbox:
            self.mailbox.changed.set()
        self.effect.close()

    def _keep_sending(self, mailbox: Mailbox) -> None:
        retry_s, retry_at = FIRST_RETRY_S, 0.0
        while not self.stopped.is_set():
            mailbox.changed.clear()
            is_retry = time.monotonic() >= retry_at
            error = self._notify(mailbox) if self.action.notify else self._send(mailbox, is_retry)
            if error is None:
                retry_s, retry_at = FIRST_RETRY_S, 0.0
                mailbox.changed.wait()
            elif isinstance(error, SendError) and error.wait_s:
                self.stopped.wait(max(error.wait_s, FIRST_RETRY_S))
            else:
                if is_retry:
                    longest_s = REFUSED_RETRY_S if _will_last(error) else LONGEST_RETRY_S
                    retry_s = min(retry_s, longest_s)
                    retry_s, retry_at = 2 * retry_s, time.monotonic() + retry_s
                mailbox.changed.wait(retry_at - time.monotonic())  # news is worth a try at once

    def _notify(self, mailbox: Mailbox) -> Exception | None:
        while not self.stopped.is_set() and (waiting := mailbox.peek(MOST_SUMMED)):
            if error := self.fire(list(waiting.values())):
                return error
            mailbox.remove(max(waiting))
        return None

    def _send(self, mailbox: Mailbox, is_retry: bool) -> Exception | None:
        """Send what waits, one by one. One that the receiver finds fault with holds up no other.

        It is kept, with the rest of its span. When it is taken, those follow it again, so that the
        receiver is never left with a start. Between retries only the oldest such is tried.
        """
        refusal, after = None, 0
        while not self.stopped.is_set() and (waiting := mailbox.peek(1, after)):
            [(after, message)] = waiting.items()
            span = str(message.get("span", message["id"]))
            is_behind = self._refused.get(span, after) < after
            if is_behind and after <= self._tried_to:
                continue
            if not is_behind:
                self._refused.pop(span, None)
            error = self.fire([message])
            is_refused = isinstance(error, SendError) and error.blames_message
            if error and not (is_refused or self.action.run):  # a program is never run twice
                return error
            self._tried_to = max(self._tried_to, after)
            if is_refused:
                self._refused.setdefault(span, after)
                refusal, after = error, after if is_retry else self._tried_to
            elif not is_behind:
                mailbox.take_out(after)
        if not refusal:
            self._refused.clear()
        return refusal

    def _report(self, error: Exception) -> None:
        if str(error) != str(self._error) and not self.stopped.is_set():
            is_bug = not isinstance(error, FieldelmError)
            _log.warning("The action %s failed. %s", self.name, error, exc_info=is_bug)
        self._error = error


def _will_last(error: Exception | None) -> bool:
    return not isinstance(error, SendError) or error.is_refused


def _effect_of(action: Action) -> Effect:
    if action.url:
        return Notification(action) if action.notify else Webhook(action)
    return Program(action) if action.pin is None else Holding(action)
