"""Sends one notification through Apprise. It is run as a program, as Apprise needs some 50 MB.

It reads a ``Job`` as JSON on its standard input, which keeps the URL out of the process list, and
prints an ``Answer``.
"""

import sys
from contextlib import suppress
from importlib import import_module
from typing import Any, Literal

import msgspec
from msgspec import Struct

from firmware_bridge.errors import UsageError

Urgency = Literal["info", "success", "warning", "failure"]  # Apprise's names
_HAS_HIGH_PRIORITY = {"gotify", "join", "ntfy", "prowl", "pushover", "pushsafer"}
_NO_SUCH_URL = (
    "Apprise cannot use that notify URL. Examples are ntfys://ntfy.sh/TOPIC, tgram://TOKEN/CHAT "
    "and mailtos://USER:PASSWORD@gmail.com; see https://github.com/caronc/apprise/wiki."
)


class Job(Struct, frozen=True):
    """What to send, and where."""

    url: str
    title: str
    body: str  # with none, only the URL is checked
    urgency: Urgency
    timeout_s: float


class Answer(Struct):
    """How it went, with the last thing that the service said."""

    is_sent: bool = False
    is_refused: bool = False  # it would be refused again
    said: str = "no answer"
    retry_after: str | None = None


def check_url(url: str) -> None:
    """Refuse a URL that Apprise cannot use. Nothing is sent."""
    _service(Job(url, "", "", "info", 1))


def is_refusal(status: int) -> bool:
    """Say whether an HTTP status means that trying again will not help."""
    return 300 <= status < 500 and status not in (408, 425, 429)


def send(job: Job) -> Answer:
    """Send a notification. This changes how the whole process speaks HTTP and SMTP."""
    try:
        service = _service(job)
    except UsageError:
        return Answer(is_refused=True, said="Apprise cannot use the URL")
    if not job.body:
        return Answer(is_sent=True)
    answer = _overhear()
    title, body = (text.replace("@", "@\u200b") for text in (job.title, job.body))  # no mentions
    answer.is_sent = bool(service.notify(body, title, job.urgency, body_format="text"))
    return answer


def _service(job: Job) -> Any:
    apprise: Any = import_module("apprise")
    asset = apprise.AppriseAsset(app_id="fieldelm", image_url_mask="", image_url_logo="")
    with suppress(Exception):  # each of its many services has errors of its own
        settings = apprise.plugins.url_to_dict(job.url)
        settings |= {"cto": job.timeout_s, "rto": job.timeout_s, "overflow": "truncate"}
        name = str(apprise.Apprise.instantiate(dict(settings), asset).service_name).lower()
        if job.urgency == "failure" and name in _HAS_HIGH_PRIORITY:
            settings["priority"] = settings.get("priority") or "high"
        elif job.urgency == "failure" and name == "e-mail":
            settings["headers"] = {"X-Priority": "1"} | (settings.get("headers") or {})
        return apprise.Apprise(apprise.Apprise.instantiate(settings, asset), asset)
    raise UsageError(_NO_SUCH_URL)


def _overhear() -> Answer:
    """Apprise tells only whether it worked, so listen in for the service's own answer."""
    import smtplib

    import requests

    answer, http_send, smtp_reply = Answer(), requests.Session.send, smtplib.SMTP.getreply

    def send_http(*arguments: Any, **options: Any) -> requests.Response:
        try:
            response = http_send(*arguments, **options)
        except requests.RequestException as error:
            cause: BaseException = error
            while cause.__context__:
                cause = cause.__context__
            answer.said = str(getattr(cause, "strerror", None) or cause)
            raise
        answer.said = f"{response.status_code} {response.reason} {response.text[:1000]}"
        answer.is_refused = is_refusal(response.status_code)
        answer.retry_after = response.headers.get("Retry-After")
        return response

    def read_smtp(connection: smtplib.SMTP) -> tuple[int, bytes]:
        code, text = smtp_reply(connection)
        if code >= 400:
            answer.said, answer.is_refused = f"{code} {text.decode(errors='replace')}", code >= 500
        return code, text

    requests.Session.send, smtplib.SMTP.getreply = send_http, read_smtp  # type: ignore[assignment,method-assign]
    return answer


if __name__ == "__main__":
    given = msgspec.json.decode(sys.stdin.buffer.read(), type=Job)
    sys.stdout.buffer.write(msgspec.json.encode(send(given)))
