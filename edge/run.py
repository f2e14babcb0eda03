"""Starts the service, keeps watch over it, and stops it."""

import math
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import msgspec
from threadpoolctl import threadpool_limits

from edge.baseline import running_baselines
from edge.config import Config
from edge.device.device import Device
from edge.device.folder import StateBusyError, StoreError
from edge.engine.results import Notice, Result
from edge.handlers import add_live_handlers, stored_router
from edge.inputs.health import Health
from edge.memory import map_large_blocks
from edge.model.archive import name_and_date, open_model
from edge.service import control
from edge.service.feed import Subscription, supervised
from edge.service.mail import Mail
from edge.service.outbox import Outbox
from edge.service.service import Service
from firmware_bridge.errors import FieldelmError
from firmware_bridge.sources.settings import SensorSetting

COMMAND_WAIT_S = 30.0  # for a command that is working on the folder
CHECK_S, CALM_CHECK_S = 1.0, 5.0  # the second while windows come
REPEAT_S = 60.0  # between two warnings of one sensor in one state
STALLED_S = 20.0
CARD_CHECK_S = 86_400.0


@contextmanager
def running(
    folder: Path,
    settings: Sequence[SensorSetting],
    seed: Path | None = None,
    wait: bool = False,
    capture_to: Path | None = None,
    config: Config | None = None,
) -> Iterator[tuple[Service, Subscription]]:
    """Start a service, and give it with a subscription that has missed none of its results."""
    map_large_blocks()
    config = config or Config()
    seed_id = _id_of(seed) if seed else None
    if control.is_serving(folder):
        raise StateBusyError(
            f"The service is already running on {folder}. Follow it with 'fieldelm watch', or "
            "give this one its own --state."
        )
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))  # idle BLAS threads spin
        device = stack.enter_context(closing(Device(folder, COMMAND_WAIT_S, is_service=True)))
        stack.enter_context(device.blackbox.recording_errors())
        with suppress(StoreError):  # so that a pull can back them up
            device.set_fact("settings", msgspec.json.encode(config).decode())
        if seed and device.view.model is None:
            stack.enter_context(_seeded(device, seed))
        service = Service(device, stored_router(device), settings, capture_to, config.tuning)
        add_live_handlers(service)
        subscription = stack.enter_context(service.feed.subscribe())
        outbox = stack.enter_context(closing(Outbox(folder)))
        service.reporters["outbox_problem"] = lambda: outbox.problem
        mail = Mail(outbox, service.clock, config.name, lambda: service.feed.under_way)
        stack.enter_context(running_baselines(service))
        _add_parts(stack, service, mail, config)
        left_open = mail.left_open()
        mail.hear([span for span in left_open if span.type != "event"])  # for new receivers
        stack.enter_context(service.feed.attach("mail", mail, mail.tick_s))
        stack.callback(service.stop)
        service.resume(left_open)
        service.pump.start(wait)
        service.feed.publish([Notice(text) for text in _remarks(device, seed_id, config)])
        stack.enter_context(control.serving(folder, service.router))
        supervised("card", lambda: _keep_checking_card(service), service.pump.stopped)
        yield service, subscription


def follow(
    service: Service,
    subscription: Subscription,
    wait: bool,
    stopped: Callable[[], bool],
    windows: bool = True,
) -> Iterator[Result]:
    """Give the results until ``stopped``. Without ``wait``, a wrong stream is an error."""
    _tell_systemd("READY=1")
    if not windows:
        subscription.tick_s = lambda: None
    is_patient, checked_at, told_at = wait, 0.0, dict[tuple[str, str], float]()
    told = set[str]()
    while not stopped():
        if result := subscription.get(CHECK_S / 2):
            yield result
        is_patient |= service.feed.latest is not None
        if (now := time.monotonic()) - checked_at < (
            CALM_CHECK_S if service.feed.latest else CHECK_S
        ):
            continue
        checked_at, troubled = now, [x for x in service.pump.health() if x.problem]
        if not is_patient and (mismatch := _mismatch(service, troubled)):
            raise FieldelmError(mismatch)
        if now - service.pump.polled_at < STALLED_S:
            _tell_systemd("WATCHDOG=1")
        found = {f"{x.name}: {x.problem}": (x.name, x.state) for x in troubled}
        for text in sorted(found.keys() - told):  # a figure in it may change at each look
            if now >= told_at.get(found[text], -math.inf) + REPEAT_S:
                told_at[found[text]] = now
                told.add(text)
                yield Notice(text)
        told &= found.keys()
    service.stop()
    yield from subscription.drain()


def _keep_checking_card(service: Service) -> None:
    while not service.pump.stopped.wait(CARD_CHECK_S):
        before = service.device.view.card
        service.device.check_card()
        if (card := service.device.view.card) != before and card.warning:
            service.feed.publish([Notice(card.warning)])


def _mismatch(service: Service, troubled: list[Health]) -> str | None:
    """Why a sensor cannot feed the model. A port that was only searched may be something else's."""
    engine = service.pump.engine
    ours = (x for x in troubled if engine.inputs.settings or x.name in engine.misfits)
    return next((health.problem for health in ours if health.state == "mismatch"), None)


def _tell_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            abstract = address.startswith("@")
            channel.sendto(message.encode(), "\0" + address[1:] if abstract else address)


def _add_parts(stack: ExitStack, service: Service, mail: Mail, config: Config) -> None:
    """Each part costs memory, so it is imported only if it is on."""
    if config.history_mb:
        from edge.history.recorder import recording

        stack.enter_context(recording(service, config.history_mb))
    if config.listen:
        from edge.page.server import page_of

        stack.enter_context(page_of(service, config.listen, config.page_token))
    if config.mqtt:
        from edge.fleet.reporter import reporting

        stack.enter_context(
            reporting(service, mail, config.mqtt, config.name, config.group, config.fleet_key)
        )
    if config.actions:
        from edge.actions.dispatcher import acting

        stack.enter_context(acting(service, mail, config.actions))


def _id_of(model: Path) -> str:
    with model.open("rb") as file:
        return open_model(file)[0].id


@contextmanager
def _seeded(device: Device, seed: Path) -> Iterator[None]:
    """If the run fails, the seed goes, or it would win over the --model of the next try."""
    with seed.open("rb") as file:
        device.push(file, None, False, *name_and_date(seed))
    view = device.view
    try:
        yield
    except FieldelmError:
        device.unseed(view)
        raise


def _remarks(device: Device, seed_id: str | None, config: Config) -> Iterator[str]:
    view = device.view
    yield from filter(None, (view.card.warning, view.rolled_back))
    if view.model is None:
        yield (
            "There is no model yet, so the service only records. To watch a machine, use "
            "'fieldelm baseline --for 24h'; to tell classes apart, 'fieldelm teach LABEL --new'."
        )
    elif seed_id and seed_id != view.model.manifest.id:
        yield (
            f"--model only seeds an empty state, so the active model {view.model.manifest.id} "
            "stays. To change it, use 'fieldelm push'."
        )
    tuning = config.tuning.renamed(view.model.renamed if view.model else {})
    if view.model and (mismatch := tuning.mismatch(view.model.classes)):
        yield mismatch
    if view.unusable:
        yield f"This model cannot use {len(view.unusable)} of the lessons; see 'fieldelm lessons'."
