"""What an action can send over the network: a webhook's call, or a notification."""

import re
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from urllib.parse import quote, unquote, urlsplit

import msgspec

from edge.actions import notifier
from edge.actions.effects import Effect
from edge.actions.notifier import Answer, Job, Urgency, is_refusal
from edge.actions.settings import Action
from edge.service.mail import Message
from firmware_bridge.errors import FieldelmError

LATE_S = 60.0
LISTED = 10  # of a summary's messages
LONGEST_WAIT_S = 3600.0  # whatever a receiver asks for
STARTING_S = 90.0  # for Python and Apprise to load on a busy Zero 2 W
_AT_ONCE = threading.Semaphore(3)  # notifiers, for the sake of the memory
_FAULTY_MESSAGE = (400, 409, 413, 422)
_URL_MARKS = "%/?=&:;@+,!$*()[]~'"  # left as typed; spaces and accents are escaped


class SendError(FieldelmError):
    """A receiver did not take a message. Its ``answer`` is told without the action's secrets."""

    def __init__(self, who: str, answer: Answer, action: Action, status: int = 0) -> None:
        said = _without_secrets(answer.said, action)
        fix = " Check the action's URL and login." if answer.is_refused else ""
        super().__init__(f"{who} {said[:300].rstrip('. ')}.{fix}")
        self.is_refused, self.wait_s = answer.is_refused, _seconds_of(answer.retry_after)
        self.blames_message = status in _FAULTY_MESSAGE


class Webhook(Effect):
    """POSTs the message as JSON, or for a heartbeat GETs the URL. A redirect is a failure."""

    def perform(self, message: Message) -> None:
        """Make one call."""
        from http.client import HTTPConnection, HTTPException, HTTPSConnection

        action, url = self._action, urlsplit(self._action.url)
        path = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), _URL_MARKS)
        method, body = ("POST", msgspec.json.encode(message)) if action.webhook else ("GET", None)
        headers = {"Content-Type": "application/json", "User-Agent": "fieldelm"}
        headers |= {name.title(): value for name, value in action.headers.items()}
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        is_late, said = threading.Event(), b""

        def hang_up() -> None:  # the socket's own timeout starts anew with each byte
            is_late.set()
            with suppress(OSError, AttributeError):
                connection.sock.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(action.timeout, hang_up)
        try:
            with closing(connection := kind(url.netloc, timeout=action.timeout)):
                timer.start()
                connection.request(method, path, body, headers)
                with connection.getresponse() as response:
                    if not (is_taken := 200 <= response.status < 300):
                        said = response.read1(1000)
        except (OSError, HTTPException, UnicodeError) as error:
            cause = str(getattr(error, "strerror", None) or error)
            if is_late.is_set() or isinstance(error, TimeoutError):
                cause = f"it did not answer within {action.timeout:g} s"
            raise SendError(f"Cannot call {url.netloc}:", Answer(said=cause), action) from error
        finally:
            timer.cancel()
        if not is_taken:
            words = f"{response.status} {response.reason} {said.decode(errors='replace')}"
            answer = Answer(is_refused=is_refusal(response.status), said=words)
            answer.retry_after = response.getheader("Retry-After")
            raise SendError(f"{url.netloc} answered", answer, action, response.status)


class Notification(Effect):
    """Sends what ``summary`` made, through a notifier in a process of its own."""

    _process: subprocess.Popen[bytes] | None = None
    _is_closed = False

    def perform(self, message: Message) -> None:
        """Start a notifier, and wait for its answer."""
        action, pipe = self._action, subprocess.PIPE
        job = Job(action.url, message["title"], message["body"], message["urgency"], action.timeout)
        command = sys.executable, "-P", "-m", notifier.__name__
        with (
            _AT_ONCE,
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child,
        ):
            self._process = child
            if self._is_closed:  # the message stays in the outbox, so the next run sends it
                child.kill()
            try:
                printed, _ = child.communicate(msgspec.json.encode(job), STARTING_S + job.timeout_s)
                answer = msgspec.json.decode(printed, type=Answer)
            except (subprocess.TimeoutExpired, msgspec.DecodeError):
                child.kill()
                answer = Answer(said=f"the notifier ended with code {child.wait()}")
        if not answer.is_sent:
            raise SendError(f"Cannot {action.target}:", answer, action)

    def check(self) -> None:
        self.perform({"title": "", "body": "", "urgency": "info"})

    def close(self) -> None:
        self._is_closed = True
        if self._process:
            self._process.kill()


def summary(messages: Sequence[Message]) -> Message:
    """Make one notification of all that waits. It is headed by the worst that has no end."""
    latest = {each.get("span"): each for each in messages if each["type"] in ("alarm", "outage")}
    standing = [each for each in latest.values() if each["phase"] != "end"]
    head = max(reversed(standing), key=lambda each: each["type"] == "alarm", default=messages[-1])
    heading, urgency = _heading(head)
    listed = [each for each in messages[:-LISTED] if each is head] + list(messages[-LISTED:])
    lines = [_line(each, is_dated=len(messages) > 1) for each in listed]
    if len(messages) > 1:
        heading += f" ({len(messages)} messages)"
    if len(messages) > LISTED:
        kinds = (each.get("level", each["type"]) for each in messages if each.get("phase") != "end")
        counts = ", ".join(f"{count} x {kind}" for kind, count in Counter(kinds).items())
        lines.insert(0, f"Since {_when(messages[0])}: {counts}. The latest:")
    if any(each.get("level") == "danger" and each["phase"] != "end" for each in messages):
        urgency = "failure"
    return {"title": f"{head['device']}: {heading}", "body": "\n".join(lines), "urgency": urgency}


def _heading(message: Message) -> tuple[str, Urgency]:
    match message:
        case {"trial": True}:
            return "a trial", "info"
        case {"type": "daily", "is_well": is_well}:
            return ("all is well", "success") if is_well else ("not all is well", "warning")
        case {"type": "event", "label": label}:
            return label, "info"
        case {"type": kind, "phase": "end"}:
            return f"the {kind} is over", "success"
        case {"type": "outage"}:
            return "not watching", "warning"
        case {"level": "danger"}:
            return "DANGER", "failure"
    return "warning", "warning"


def _line(message: Message, is_dated: bool) -> str:
    is_late = time.time() - datetime.fromisoformat(message["at"]).timestamp() > LATE_S
    when = f"{_when(message)}, " if is_dated or is_late else ""
    return f"{when}{message['text']} [{message['id'][:6]}]"


def _when(message: Message) -> str:
    when = f"{datetime.fromisoformat(message['at']).astimezone():%d %b %H:%M %Z}"
    return when if message["clock_set"] else f"{when} by an unset clock"


def _without_secrets(text: str, action: Action) -> str:
    """A receiver may repeat the path, a token or a password in its answer."""
    address = action.url.partition("://")[2]
    private = address if action.notify else address.partition("/")[2]
    values = " ".join([re.sub(r"[?&][^=&]*=", " ", private), *action.headers.values()])
    secrets = re.findall(r"[^\s/:@]{4,}", f"{values} {unquote(values)}")
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return " ".join("".join(x if x.isprintable() else " " for x in text).split())


def _seconds_of(retry_after: str | None) -> float:
    """Read a Retry-After header, which is a number of seconds or a date."""
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"[\d.]+", text := (retry_after or "").strip()):
            seconds = float(text)
        else:
            seconds = parsedate_to_datetime(text).timestamp() - time.time()
    return min(max(seconds, 0.0), LONGEST_WAIT_S)
