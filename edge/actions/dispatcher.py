"""Hands the service's results to its actions, and answers for them in ``status`` and trials."""

import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

from msgspec.structs import replace

from edge.actions.runner import Change, Runner
from edge.actions.settings import Action
from edge.engine.results import Alarm, Event, Outage, Result
from edge.model.learner import Snapshot
from edge.protocol.base import Working
from edge.protocol.delivery import ActionStatus, TryAction
from edge.service.service import Service
from firmware_bridge.errors import FieldelmError, UsageError

FAREWELL_S = 3.0  # for the actions to tell of the ends that a stop causes
POLL_S = 0.5


@contextmanager
def acting(service: Service, settings: Mapping[str, Action], name: str | None) -> Iterator[None]:
    """Act on a service's results, for as long as the block lasts."""
    actions = Actions(settings, name)
    service.reporters["actions"] = lambda: actions.status(service.device.view.model)
    service.router.add(TryAction, actions.trial)
    with service.feed.attach("actions", actions):
        yield


class Actions:
    """The actions of one configuration."""

    def __init__(self, actions: Mapping[str, Action], device_name: str | None) -> None:
        device_name = device_name or socket.gethostname().partition(".")[0]
        self._runners = {name: Runner(name, each, device_name) for name, each in actions.items()}

    def hear(self, results: Sequence[Result]) -> None:
        """Offer each start and end to every action."""
        for result in results:
            if isinstance(result, Change):
                for runner in self._runners.values():
                    runner.offer(result)

    def status(self, model: Snapshot | None) -> list[ActionStatus]:
        """Report on each action. To wait for what the model can never give is a problem too."""
        statuses = []
        for runner in self._runners.values():
            status = runner.status()
            if model and not status.problem:
                status = replace(status, problem=_why_never(runner.action, model))
            statuses.append(status)
        return statuses

    def trial(self, request: TryAction) -> Iterator[ActionStatus | Working]:
        """Put a made-up start and end through one action. The last reply is its status."""
        if (runner := self._runners.get(request.name)) is None:
            names = ", ".join(self._runners) or "none"
            raise UsageError(f"There is no action {request.name!r}. The actions are: {names}.")
        start = _made_up_start(runner.action, request.label)
        try:
            yield from _awaited(runner.offer(start, is_trial=True), runner)
            if runner.action.pin is not None or runner.action.phase == "both":
                yield from _pause(request.seconds)
        finally:  # also if whoever asked has gone, or a pin would stay held
            end = runner.offer(replace(start, phase="end", end=request.seconds), is_trial=True)
        yield from _awaited(end, runner)
        yield runner.status()

    def close(self) -> None:
        deadline = time.monotonic() + FAREWELL_S
        for runner in self._runners.values():
            runner.close(deadline)


def _why_never(action: Action, model: Snapshot) -> str | None:
    manifest = model.manifest
    background = manifest.events.background if manifest.events else ()
    for label in action.labels:
        if label not in model.classes:
            return f"The model has no class {label!r}; it has {', '.join(model.classes)}."
        if label in background and "alarm" not in action.causes:
            return f"{label!r} is this model's background, which gives no events."
    if "alarm" in action.causes and manifest.anomaly is None:
        return "This model has no anomaly score, so it gives no alarms. Train it again."
    return None


def _made_up_start(action: Action, label: str | None) -> Change:
    if label and action.labels and label not in action.labels:
        raise UsageError(f"This action is not for {label!r}, only for {', '.join(action.labels)}.")
    label = label or next(iter(action.labels), None)
    match action.causes[0]:
        case "event":
            return Event("start", 0.0, label or "trial", start=0.0, end=None, confidence=1.0)
        case "alarm":
            return Alarm("start", 0.0, start=0.0, end=None, peak=2.0, change="trial", label=label)
        case "outage":
            return Outage("start", 0.0, sensor="trial", start=0.0, end=None, cause="silent")


def _awaited(outcome: Future[None] | None, runner: Runner) -> Iterator[Working]:
    """Replies show that the service lives. The action's timeout bounds the wait."""
    while outcome is not None:
        try:
            error = outcome.exception(POLL_S)
        except TimeoutError:
            yield Working()
            continue
        if error:
            raise FieldelmError(f"The action {runner.name} failed. {error}")
        return


def _pause(seconds: float) -> Iterator[Working]:
    deadline = time.monotonic() + seconds
    while (left_s := deadline - time.monotonic()) > 0:
        yield Working()
        time.sleep(min(left_s, POLL_S))
