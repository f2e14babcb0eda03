"""Serves the page. One thread moves all bytes, so a slow client holds no worker."""

import logging
import mimetypes
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from waitress import wasyncore
from waitress.server import create_server

from edge.page.address import bind, reachable_at
from edge.page.api import MAX_CHANGES_AT_ONCE, create_app
from edge.protocol.base import Target
from edge.protocol.live import Links, PageLinks

if TYPE_CHECKING:
    from edge.service.service import Service

TOKEN_FACT = "page_token"
_LIMITS: dict[str, Any] = {
    "threads": MAX_CHANGES_AT_ONCE + 2,
    "connection_limit": 100,
    "channel_timeout": 10,
    "cleanup_interval": 2,
    "max_request_header_size": 32_768,
    "max_request_body_size": 16_384,
    "outbuf_overflow": 131_072,  # more than this waits for a slow reader in a file
}


class Page:
    """A page that is being served."""

    def __init__(self, host: str, port: int, token: str) -> None:
        self._host, self._port, self.token = host, port, token

    def links(self) -> list[str]:
        hosts = reachable_at(self._host)
        return [f"http://{host}:{self._port}/?token={self.token}" for host in hosts]


def new_token() -> str:
    """Make the secret that a link holds."""
    return secrets.token_hex(16)


@contextmanager
def serving_page(listen: str, target: Target, token: str) -> Iterator[Page]:
    """Serve a device's page for as long as the block lasts."""
    logging.getLogger("waitress").setLevel(logging.ERROR)  # it warns whenever a request waits
    mimetypes.add_type("text/javascript", ".js")  # the Windows registry may say otherwise
    channels: dict[int, Any] = {}
    with bind(listen) as socket:
        host, port, *_ = socket.getsockname()
        page = Page(host, port, token)
        app = create_app(target, lambda: page.token)
        server: Any = create_server(app, channels, sockets=[socket], ident="fieldelm", **_LIMITS)
        thread = threading.Thread(target=server.run, name="page", daemon=True)
        thread.start()
        try:
            yield page
        finally:
            server.task_dispatcher.shutdown(timeout=1)
            server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
            thread.join()


@contextmanager
def page_of(service: "Service", listen: str, first_token: str | None) -> Iterator[Page]:
    """The service's own page. Its token is stored, so that a bookmark outlives a restart."""

    def links(request: PageLinks) -> Links:
        if request.renew:
            service.device.set_fact(TOKEN_FACT, token := new_token())
            page.token = token
        return Links(page.links())

    token = service.device.lasting(TOKEN_FACT, lambda: first_token or new_token())
    with serving_page(listen, service.router, token) as page:
        service.router.add(PageLinks, links)
        yield page
