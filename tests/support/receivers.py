"""A web server and a mail server on loopback, which can be stopped and started again."""

import email.policy
import json
import threading
import time
from contextlib import closing, contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from aiosmtpd.controller import Controller

from edge.actions.dispatcher import Actions
from edge.engine.results import Alarm
from edge.service.clock import Clock
from edge.service.mail import Mail
from edge.service.outbox import Outbox
from tests.support.sshd import free_port


class Call(NamedTuple):
    method: str
    path: str
    headers: Message
    body: bytes
    time: float

    @property
    def json(self):
        return json.loads(self.body)


class _Server:
    is_up = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self.is_up:
            self.stop()


class WebServer(_Server):
    """``answer`` gives a call's status, headers and text. ``taken`` has those that got a 2xx."""

    def __init__(self, tls=None):
        self.port, self.calls, self.taken, self._tls = free_port(), [], [], tls
        self.url = f"http://127.0.0.1:{self.port}"
        self.answer = lambda call: (200, {}, "{}")

    def start(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(size := int(self.headers["Content-Length"] or 0))
                if len(body) < size:
                    return  # its sender was killed
                call = Call(self.command, self.path, self.headers, body, time.monotonic())
                status, headers, text = server.answer(call)
                server.calls.append(call)
                if status < 300:
                    server.taken.append(call)
                head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
                reason = self.responses[status][0]
                with suppress(OSError):
                    self.wfile.write(f"HTTP/1.0 {status} {reason}\r\n{head}\r\n{text}".encode())

            def do_GET(self):
                self.do_POST()

        self._server, self.is_up = ThreadingHTTPServer(("127.0.0.1", self.port), Handler), True
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        self.is_up = False


class MailServer(_Server):
    def __init__(self):
        self.port, self.mails, self.answer = free_port(), [], "250 OK"
        self.url = f"mailto://127.0.0.1:{self.port}?from=pi@example.com&to=owner@example.com"

    async def handle_DATA(self, server, session, envelope):
        if self.answer.startswith("250"):
            self.mails.append(
                email.message_from_bytes(envelope.content, policy=email.policy.default)
            )
        return self.answer

    def texts(self):
        return [mail.get_body(["plain"]).get_content() for mail in list(self.mails)]

    def start(self):
        self._controller = Controller(self, "127.0.0.1", self.port, ready_timeout=60)
        self._controller.start()
        self.is_up = True

    def stop(self):
        self._controller.stop()
        self.is_up = False


@contextmanager
def sending(folder, clock=None, **actions):
    """A service's mail and actions, with no stream. Gives the mail, and the actions' status."""
    with closing(Outbox(folder)) as outbox:
        mail = Mail(outbox, clock or Clock(), "pump")
        with closing(Actions(actions, mail)) as running:
            yield mail, lambda name: running.runners[name].status()


def alarm(phase="start", level="warning", change="az, 20 to 22 Hz, up 9 dB", label=None):
    end = 300.0 if phase == "end" else None
    return Alarm(phase, end or 1.0, 0.0, end, 2.0, change, label, level=level)
