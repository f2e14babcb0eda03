"""Many requests at once on one SSH session, so that a page needs only one login."""

import threading
from contextlib import suppress
from typing import IO

from msgspec import Struct

from edge.service.client import device_at, greet
from edge.service.protocol import Answer, CutOffError, Envelope, last, receive, send
from firmware_bridge.errors import FieldelmError


class Question(Struct, frozen=True):
    number: int
    envelope: Envelope


class Result(Struct, frozen=True):
    number: int
    answer: Answer  # the last reply, or the error


def serve_tunnel(incoming: IO[bytes], outgoing: IO[bytes]) -> None:
    """Answer questions until the host hangs up."""
    turn = threading.Lock()

    def answer(question: Question) -> None:
        result = Result(question.number, _answer(question.envelope))
        with turn, suppress(OSError):
            send(outgoing, result)

    greet(outgoing)
    with suppress(CutOffError):
        while True:
            threading.Thread(target=answer, args=[receive(incoming, Question)]).start()


def _answer(envelope: Envelope) -> Answer:
    try:
        return Answer(last(device_at(envelope.state).ask(envelope.request)))
    except FieldelmError as error:
        return Answer.of(error)
