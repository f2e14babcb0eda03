"""The HTTP routes. Each one is a request that the service answers for any other client too."""

import hmac
import threading
from collections.abc import Callable
from typing import Annotated, TypeVar

import msgspec
from flask import Flask, Response, abort, request
from msgspec import Meta, Struct
from werkzeug.exceptions import HTTPException

from edge.service.protocol import Call, Lessons, Live, Request, Rollback, Status, Teach, Undo
from firmware_bridge.errors import DeviceUnreachableError, FieldelmError, UsageError

MAX_CHANGES_AT_ONCE = 3  # a change can take long, and must leave threads for those who watch
MAX_TEACH_S = 300.0
_STATUS_CODES = {UsageError.exit_code: 400, DeviceUnreachableError.exit_code: 503}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_Seconds = Annotated[float, Meta(gt=0, le=MAX_TEACH_S)]
T = TypeVar("T")


class _TeachBody(Struct, forbid_unknown_fields=True):
    label: str
    new: bool = False
    last: _Seconds | None = None
    next: _Seconds | None = None
    span: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if sum(source is not None for source in (self.last, self.next, self.span)) > 1:
            raise ValueError("Give only one of `last`, `next` and `span`")
        if self.span and self.span[0] >= self.span[1]:
            raise ValueError("A `span` must end after it starts")


class _UndoBody(Struct, forbid_unknown_fields=True):
    id: str


def create_app(call: Call, token: Callable[[], str]) -> Flask:
    app = Flask(__name__)
    app.before_request(lambda: _admit(token()))
    app.after_request(_with_headers)
    app.register_error_handler(FieldelmError, _explain_failure)
    app.register_error_handler(HTTPException, _explain_refusal)
    seats = threading.Semaphore(MAX_CHANGES_AT_ONCE)

    def change(asked: Request) -> Response:
        if not seats.acquire(blocking=False):
            abort(429, "The device is busy with other changes. Try again in a moment.")
        try:
            return _json(call(asked))
        finally:
            seats.release()

    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    app.add_url_rule("/api/status", "status", lambda: _json(call(Status())))
    app.add_url_rule("/api/live", "live", lambda: _json(call(Live())))
    app.add_url_rule("/api/lessons", "lessons", lambda: _json(call(Lessons())))
    app.post("/api/teach", endpoint="teach")(lambda: change(_teach(_body(_TeachBody))))
    app.post("/api/undo", endpoint="undo")(lambda: change(Undo(_body(_UndoBody).id)))
    app.post("/api/rollback", endpoint="rollback")(lambda: change(Rollback()))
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
        return msgspec.json.decode(request.get_data(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"The body is not the JSON that this route takes. {error}.") from error


def _teach(body: _TeachBody) -> Teach:
    return Teach(**msgspec.structs.asdict(body))


def _json(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, mimetype="application/json")


def _explain_failure(error: FieldelmError) -> Response:
    return _json({"error": str(error)}, _STATUS_CODES.get(error.exit_code, 409))


def _explain_refusal(error: HTTPException) -> Response | HTTPException:
    """JSON for a program, and the library's own small page for a person."""
    if not request.path.startswith("/api/"):
        return error
    response = _json({"error": error.description}, error.code or 500)
    response.headers.extend(each for each in error.get_headers() if each[0] != "Content-Type")
    return response


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
