"""The host's end of a lasting SSH session. It dials again when the session has been lost."""

import itertools
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, suppress

from edge.service.control import ANSWER_WAIT_S
from edge.service.protocol import Answer, CutOffError, Envelope, Reply, Request, receive, send
from edge.service.tunnel import Question, Result
from export.remote.ssh import RemoteDevice
from firmware_bridge.errors import DeviceUnreachableError, FieldelmError

REDIAL_S = 3.0


class Tunnel:
    def __init__(self, device: RemoteDevice) -> None:
        self._device = device
        self._session = _Session(device)
        self._problem: FieldelmError = CutOffError()
        self._dialling = threading.Lock()
        self._dialled_at = time.monotonic()

    def call(self, request: Request) -> Reply:
        """Safe from any thread."""
        if self._session.is_lost:
            self._redial()
        return self._session.call(Envelope(request, self._device.state))

    def close(self) -> None:
        self._session.close()

    def _redial(self) -> None:
        """One caller dials; the others are told at once why the device is away."""
        if time.monotonic() - self._dialled_at > REDIAL_S and self._dialling.acquire(False):
            try:
                self._session.close()
                self._session = _Session(self._device)
            except FieldelmError as error:
                self._problem = error
            finally:
                self._dialled_at = time.monotonic()
                self._dialling.release()
        if self._session.is_lost:
            raise DeviceUnreachableError(str(self._problem))


class _Session:
    def __init__(self, device: RemoteDevice) -> None:
        self.is_lost = False
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Answer]] = {}
        self._turn = threading.Lock()
        self._ssh = ExitStack()
        self._outgoing, self._incoming = self._ssh.enter_context(device.relay("--tunnel"))
        threading.Thread(target=self._read, name="tunnel", daemon=True).start()

    def call(self, envelope: Envelope) -> Reply:
        number, future = next(self._numbers), Future[Answer]()
        try:
            with self._turn:
                if self.is_lost:
                    raise CutOffError
                self._waiting[number] = future
                send(self._outgoing, Question(number, envelope))
            answer = future.result(ANSWER_WAIT_S)
        except OSError as error:
            raise CutOffError from error
        answer.raise_error()
        return answer.reply or {}

    def close(self) -> None:
        with self._turn, suppress(OSError):
            self.is_lost = True
            self._ssh.close()

    def _read(self) -> None:
        with suppress(ValueError):  # the session was cut, or closed here
            while True:
                result = receive(self._incoming, Result)
                self._waiting.pop(result.number).set_result(result.answer)
        with self._turn:
            self.is_lost = True
            for future in self._waiting.values():
                future.set_exception(CutOffError())
