"""Sets a configuration's actions to work, and answers for them in ``status`` and in trials."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

from msgspec.structs import replace

from edge.actions.routines import start_routines
from edge.actions.runner import Runner
from edge.actions.settings import Action
from edge.engine.results import Alarm, Event, Outage, Output
from edge.model.learner import Snapshot
from edge.protocol.base import Working
from edge.protocol.delivery import ActionStatus, TryAction
from edge.service.feed import supervised
from edge.service.mail import Change, Mail
from edge.service.service import Service
from firmware_bridge.errors import FieldelmError, UsageError

FAREWELL_S = 3.0  # for the actions to tell of the ends that a stop causes
HANDOVER_S = 0.1  # a pin's end waits for a start, so that it never blinks between two causes
POLL_S = 0.5


@contextmanager
def acting(service: Service, mail: Mail, settings: Mapping[str, Action]) -> Iterator[None]:
    """Act on a service's results, for as long as the block lasts."""
    actions = Actions(settings, mail, lambda: service.feed.under_way)
    service.reporters["actions"] = lambda: actions.status(service.device.view.model)
    service.router.add(TryAction, actions.trial)
    for runner in actions.runners.values():
        if runner.action.notify:  # slow, and the stream must not wait for it
            supervised(f"check {runner.name}", runner.check, service.pump.stopped)
        else:
            runner.check()
    with service.feed.attach("actions", actions):
        start_routines(service, mail, actions.runners.values())
        yield


class Actions:
    """The actions of one configuration. It holds the pins itself; the rest get the mail."""

    def __init__(
        self,
        actions: Mapping[str, Action],
        mail: Mail,
        under_way: Callable[[], Sequence[Change]] = tuple,
    ) -> None:
        self.runners = {name: Runner(name, action) for name, action in actions.items()}
        self._mail, self._under_way = mail, under_way
        self._held: dict[Runner, bool] = {}  # what each pin was last told
        self._on_trial: set[Runner] = set()
        for runner in self.runners.values():
            if runner.action.pin is not None:
                self._held[runner] = False
            elif runner.action.causes:
                runner.serve(mail)

    def hear(self, results: Sequence[Output]) -> None:
        """Hold each pin while its cause is under way, and for a moment if that is over already."""
        starts = [x for x in results if isinstance(x, Change) and x.phase == "start"]
        for runner in self._held.keys() - self._on_trial:
            is_wanted = any(map(runner.is_for, [*starts, *self._under_way()]))
            if self._held[runner] and not is_wanted:
                time.sleep(HANDOVER_S)
                is_wanted = any(map(runner.is_for, self._under_way()))
            if is_wanted != self._held[runner]:
                self._held[runner] = is_wanted
                runner.fire([{"phase": "start" if is_wanted else "end"}])

    def status(self, model: Snapshot | None) -> list[ActionStatus]:
        """Report on each action. To wait for what the model can never give is a problem too."""
        statuses = []
        for runner in self.runners.values():
            status = runner.status()
            if model and not status.problem:
                status = replace(status, problem=_why_never(runner.action, model))
            statuses.append(status)
        return statuses

    def trial(self, request: TryAction) -> Iterator[ActionStatus | Working]:
        """Put a made-up start and end through one action, ahead of whatever waits."""
        if (runner := self.runners.get(request.name)) is None:
            names = ", ".join(self.runners) or "none"
            raise UsageError(f"There is no action {request.name!r}. The actions are: {names}.")
        start = _made_up_start(runner.action, request.label)
        self._on_trial.add(runner)
        pool = ThreadPoolExecutor(1)  # it goes on if whoever asked has gone, so a pin is let go
        outcome = pool.submit(self._try, runner, start, request.seconds)
        outcome.add_done_callback(lambda _: self._on_trial.discard(runner))
        pool.shutdown(wait=False)
        while wait([outcome], POLL_S).not_done:
            yield Working()
        if error := outcome.result():
            raise FieldelmError(f"The action {runner.name} failed. {error}")
        yield runner.status()

    def close(self) -> None:
        """Give the actions a moment to finish, and stop them."""
        deadline = time.monotonic() + FAREWELL_S
        for runner in self.runners.values():
            runner.close(deadline)

    def _try(self, runner: Runner, start: Change, seconds: float) -> Exception | None:
        action, span = runner.action, uuid.uuid4()
        phases = ("start", "end") if runner in self._held else action.phases(start.type)
        for line in start, replace(start, phase="end", end=seconds):
            if line.phase == "end" and (action.notify or self._held.get(runner)):
                break  # one message is enough for a phone, and a pin with a true cause stays held
            if line.phase in phases or action.notify:
                time.sleep(seconds if line.phase == "end" and "start" in phases else 0)
                message = self._mail.message(line, span)
                if error := runner.fire([message | {"text": f"{message['text']} (a trial)"}], True):
                    return error
        return None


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
    match action.causes:
        case ["alarm", *_]:
            return Alarm("start", 0.0, start=0.0, end=None, peak=2.0, change="trial", label=label)
        case ["outage", *_]:
            return Outage("start", 0.0, sensor="trial", start=0.0, end=None, cause="silent")
    return Event("start", 0.0, label or "trial", start=0.0, end=None, confidence=1.0)
