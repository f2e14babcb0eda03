"""Says which part answers each request. A part that is turned on adds or replaces its own."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from edge.device import requests
from edge.device.device import Device
from edge.protocol import history, lessons, live
from edge.protocol.base import Request, Router
from edge.protocol.delivery import TryAction
from edge.service import takes
from edge.service.service import Service
from firmware_bridge.errors import FieldelmError, UsageError


def stored_router(device: Device) -> Router:
    """Route the requests that a state folder answers by itself."""
    router = Router()
    requests.add_handlers(router, device)
    for route in history.ROUTES:
        router.add(route, partial(_ask_history, device))
    return router


def add_live_handlers(service: Service) -> None:
    """Route the requests that need the stream, and refuse those of parts that are off."""
    add, teacher = service.router.add, service.teacher
    add(live.Status, lambda _: service.status())
    add(live.Watch, lambda _: service.watch())
    add(live.Live, lambda _: service.live_view())
    add(live.RecordTake, lambda asked: takes.record(service.pump, asked.seconds))
    add(live.Acknowledge, service.acknowledge)
    add(live.Compare, service.compare)
    add(live.Hold, teacher.hold)
    add(live.Cancel, teacher.cancel)
    add(lessons.Push, partial(requests.push, service.device, check=service.check_sensors))
    for source in (lessons.Last, lessons.Next, lessons.Between):
        add(source, teacher.teach)
    no_page = (
        "This device serves no page of its own. Run or flash it with --listen 0.0.0.0:8080, or "
        "use plain 'fieldelm open'."
    )
    add(live.PageLinks, _refusal(FieldelmError, no_page))
    no_actions = "This service has no actions. Define them in its --config file."
    add(TryAction, _refusal(UsageError, no_actions))


def _ask_history(device: Device, request: Request[Any]) -> Iterator[object]:
    """Answer from the history's files alone."""
    from edge.history.archive import Archive

    router = Router()
    with closing(Archive(device)) as archive:
        archive.add_handlers(router)
        yield from router.ask(request)


def _refusal(kind: type[FieldelmError], message: str) -> Callable[[object], None]:
    def refuse(request: object) -> None:
        raise kind(message)

    return refuse
