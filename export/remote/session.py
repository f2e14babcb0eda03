"""Many requests at once on one lasting SSH session, so that a page needs only one login."""

import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from queue import Empty, Queue

from edge.protocol.base import R, Request, Target, Working
from edge.protocol.frames import (
    Answer,
    Asked,
    CutOffError,
    receive_answers,
    replies_in,
    send_request,
)
from edge.service.control import ANSWER_WAIT_S
from export.remote.ssh import RemoteDevice
from firmware_bridge.errors import DeviceUnreachableError, FieldelmError

REDIAL_S = 3.0


class Session(Target):
    """A device behind SSH that is dialled again if it is lost. Safe from any thread."""

    def __init__(self, device: RemoteDevice) -> None:
        self._device = device
        self._numbers = itertools.count(1)
        self._waiting: dict[int, Queue[Answer]] = {}
        self._turn, self._dialling = threading.Lock(), threading.Lock()
        self._ssh = ExitStack()
        self._problem: FieldelmError | None = None  # why there is no session
        self._dial()

    def ask(self, request: Request[R]) -> Iterator[R | Working]:
        if self._problem:
            self._redial()
        number, answers = next(self._numbers), Queue[Answer]()
        try:
            with self._turn:
                if self._problem:
                    raise DeviceUnreachableError(str(self._problem), self._problem.kind)
                self._waiting[number] = answers
                send_request(self._outgoing, Asked(request, self._device.state, number))
            yield from replies_in(iter(lambda: answers.get(timeout=ANSWER_WAIT_S), None), request)
        except (OSError, Empty) as error:
            raise CutOffError from error
        finally:
            with self._turn:
                self._waiting.pop(number, None)

    def close(self) -> None:
        """Hang up."""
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
        problem: FieldelmError = CutOffError()
        try:
            for answer in receive_answers(self._incoming):
                if answers := self._waiting.get(answer.number):
                    answers.put(answer)
                problem = CutOffError() if answer.number else answer.failure or problem
        except FieldelmError as error:
            problem = problem if isinstance(error, CutOffError) else error
        except ValueError:  # the session was closed here
            pass
        with self._turn:
            self._problem = problem
            for answers in self._waiting.values():
                answers.put(Answer.failed(problem))
