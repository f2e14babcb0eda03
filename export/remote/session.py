"""Many requests at once on one lasting SSH session, so that a page needs only one login."""

import itertools
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, suppress

from edge.protocol.frames import receive, send
from edge.service.control import ANSWER_WAIT_S
from edge.service.protocol import Answer, CutOffError, Envelope, Reply, Request
from export.remote.ssh import RemoteDevice
from firmware_bridge.errors import DeviceUnreachableError, FieldelmError

REDIAL_S = 3.0


class Session:
    """Safe from any thread. It dials again when the session has been lost."""

    def __init__(self, device: RemoteDevice) -> None:
        self._device = device
        self._numbers = itertools.count(1)
        self._waiting: dict[int, Future[Reply]] = {}
        self._turn, self._dialling = threading.Lock(), threading.Lock()
        self._ssh = ExitStack()
        self._problem: FieldelmError | None = None  # why there is no session
        self._dial()

    def call(self, request: Request) -> Reply:
        if self._problem:
            self._redial()
        number, future = next(self._numbers), Future[Reply]()
        try:
            with self._turn:
                if self._problem:
                    raise DeviceUnreachableError(str(self._problem), self._problem.kind)
                self._waiting[number] = future
                send(self._outgoing, Envelope(request, self._device.state, number))
            return future.result(ANSWER_WAIT_S)
        except OSError as error:
            raise CutOffError from error

    def close(self) -> None:
        with self._turn, suppress(OSError):
            self._ssh.close()

    def _dial(self) -> None:
        self._outgoing, self._incoming = self._ssh.enter_context(self._device.relay())
        self._problem, self._dialled_at = None, time.monotonic()
        threading.Thread(target=self._read, name="session", daemon=True).start()

    def _redial(self) -> None:
        """One caller dials; the others are told at once why the device is away."""
        if time.monotonic() - self._dialled_at > REDIAL_S and self._dialling.acquire(False):
            try:
                self.close()
                self._dial()
            except FieldelmError as error:
                self._problem, self._dialled_at = error, time.monotonic()
            finally:
                self._dialling.release()

    def _read(self) -> None:
        replies: dict[int, Reply] = {}
        problem: FieldelmError = CutOffError()
        with suppress(ValueError):  # the session was cut, or closed here
            while (answer := receive(self._incoming, Answer)).number:
                if answer.reply is not None:
                    replies[answer.number] = answer.reply
                    continue
                future, reply = self._waiting.pop(answer.number), replies.pop(answer.number, {})
                if error := answer.failure:
                    future.set_exception(error)
                else:
                    future.set_result(reply)
            host = self._device.host
            problem = FieldelmError(f"{host} has an older fieldelm. Run: fieldelm flash {host}")
        with self._turn:
            self._problem = problem
            while self._waiting:
                self._waiting.popitem()[1].set_exception(problem)
