"""The HTTP routes. Each one is a request that the service answers for any other client too."""

import hmac
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from flask import Flask, Response, abort, request
from msgspec import Meta, Struct
from msgspec.structs import asdict
from werkzeug.exceptions import HTTPException

from edge.model.lesson import unpack_signals
from edge.protocol.base import Request, Target
from edge.protocol.baseline import EndBaseline, StartBaseline
from edge.protocol.history import Dismiss, Erase, GetClip, History, KeepClips, Review
from edge.protocol.lessons import Lessons, RenameClass, Rollback, Teach, Undo, source_of
from edge.protocol.live import Acknowledge, Cancel, Compare, Hold, Live, Status
from edge.service.pictures import replay_of
from firmware_bridge.errors import DeviceUnreachableError, FieldelmError, UsageError

MAX_CHANGES_AT_ONCE = 3  # a change can take long, and must leave threads for those who watch
MAX_TEACH_S = 300.0
MAX_ENTRIES = 1000  # of the history, in one answer
_STATUS_CODES = {UsageError.exit_code: 400, DeviceUnreachableError.exit_code: 503}
_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_READS: dict[str, Request[Any]] = {
    "status": Status(),
    "live": Live(),
    "lessons": Lessons(),
    "review": Review(),
    "comparison": Compare(),
}
_CHANGES: dict[str, type[Request[Any]]] = {  # the body has the request's own fields
    "undo": Undo,
    "rename": RenameClass,
    "rollback": Rollback,
    "hold": Hold,
    "seen": Acknowledge,
    "baseline": StartBaseline,
    "end-baseline": EndBaseline,
    "dismiss": Dismiss,
    "keep-clips": KeepClips,
}

_Seconds = Annotated[float, Meta(gt=0, le=MAX_TEACH_S)]
_Ticket = Annotated[str, Meta(max_length=200)]
T = TypeVar("T")


class _TeachBody(Struct, forbid_unknown_fields=True):
    label: str
    new: bool = False
    last: _Seconds | None = None
    next: _Seconds | None = None
    span: tuple[float, float] | None = None
    clip: str | None = None
    lesson: str | None = None
    ticket: _Ticket | None = None


def create_app(target: Target, token: Callable[[], str]) -> Flask:
    """Make the page's app, which asks ``target`` and admits whoever has the token."""
    app = Flask(__name__)
    app.before_request(lambda: _admit(token()))
    app.after_request(_with_headers)
    app.register_error_handler(FieldelmError, _explain_failure)
    app.register_error_handler(HTTPException, _explain_refusal)
    seats = threading.Semaphore(MAX_CHANGES_AT_ONCE)

    def change(asked: Request[Any]) -> Response:
        if not seats.acquire(blocking=False):
            abort(429, "The device is busy with other changes. Try again in a moment.")
        try:
            return _json(target.call(asked))
        finally:
            seats.release()

    def get(path: str, answer: Callable[..., object]) -> None:
        app.get(f"/api/{path}", endpoint=path)(lambda **parts: _json(answer(**parts)))

    def post(path: str, asked: Callable[[], Request[Any]]) -> None:
        app.post(f"/api/{path}", endpoint=path)(lambda: change(asked()))

    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    for path, plain in _READS.items():
        get(path, partial(target.call, plain))
    get("history", lambda: target.call(_history()))
    get("clips/<prefix>", partial(_replay, target))
    for path, kind in _CHANGES.items():
        post(path, partial(_body, kind))
    post("teach", _teach)
    post("erase-clips", Erase)
    app.post("/api/cancel", endpoint="cancel")(lambda: _json(target.call(_body(Cancel))))
    return app


def _admit(token: str) -> None:
    """There is no cookie, so a browser adds nothing that would help another site's request."""
    if request.endpoint == "static":
        return
    header = request.authorization
    given = header.token if header and header.type == "bearer" else request.args.get("token")
    if not hmac.compare_digest((given or "").encode(), token.encode()):
        abort(401, "This needs the token. Use the whole link that fieldelm printed.")
    if request.origin and request.origin.partition("://")[2] != request.host:
        abort(403, "Another site may not use this device.")


def _body(kind: type[T]) -> T:
    try:
        return msgspec.json.decode(request.get_data() or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"The body is not the JSON that this route takes. {error}.") from error


def _teach() -> Teach:
    body = _body(_TeachBody)
    if body.span and body.span[0] >= body.span[1]:
        raise UsageError("The span is empty. Its end must come after its start.")
    source = source_of(body.last, body.next, body.span, body.clip, body.lesson)
    return Teach(body.label, source, body.new, ticket=body.ticket)


def _history() -> History:
    types = [kind for kind in request.args.get("type", "").split(",") if kind]
    query = {"limit": MAX_ENTRIES, **request.args.to_dict(), "types": types}
    try:
        asked = msgspec.convert(query, History, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"The query is not one that this route takes. {error}.") from error
    if not 1 <= (asked.limit or 0) <= MAX_ENTRIES:
        raise UsageError(f"The limit is from 1 to {MAX_ENTRIES:,} entries. For more, give skip.")
    return asked


def _replay(target: Target, prefix: str) -> dict[str, object]:
    clip = target.call(GetClip(prefix))
    sensors = replay_of(unpack_signals(clip.samples))
    return asdict(clip.facts) | {
        "sensors": sensors,
        "comparison": target.call(Compare(clip.samples)),
    }


def _json(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, mimetype="application/json")


def _explain_failure(error: FieldelmError) -> Response:
    return _json({"error": str(error), "kind": error.kind}, _STATUS_CODES.get(error.exit_code, 409))


def _explain_refusal(error: HTTPException) -> Response | HTTPException:
    """JSON for a program, and a page for a person."""
    if not request.path.startswith("/api/"):
        if error.code == 401:
            return Response((_STATIC / "locked.html").read_bytes(), 401, mimetype="text/html")
        return error
    response = _json({"error": error.description}, error.code or 500)
    response.headers.extend(each for each in error.get_headers() if each[0] != "Content-Type")
    return response


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
