"""Sets a configuration's actions to work, and answers for them in ``status`` and in trials."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from msgspec.structs import replace

from edge.actions.routines import start_routines
from edge.actions.runner import Runner
from edge.actions.settings import Action
from edge.engine.results import Alarm, Event, Outage, Output
from edge.model.learner import Snapshot
from edge.protocol.delivery import ActionStatus, TryAction
from edge.service.feed import supervised
from edge.service.mail import Change, Mail
from edge.service.service import Service
from firmware_bridge.errors import FieldelmError, UsageError

FAREWELL_S = 3.0  # for the actions to tell of the ends that a stop causes
HANDOVER_S = 0.1  # a pin's end waits for a start, so that it never blinks between two causes


@contextmanager
def acting(service: Service, mail: Mail, settings: Mapping[str, Action]) -> Iterator[None]:
    """Act on a service's results, for as long as the block lasts."""
    device, feed = service.device, service.feed
    actions = Actions(settings, mail, lambda: device.view.model, lambda: feed.under_way)
    service.reporters["actions"] = actions.status
    service.router.add(TryAction, actions.trial)
    for runner in actions.runners.values():
        if runner.action.notify:  # slow, and the stream must not wait for it
            supervised(f"check {runner.name}", runner.check, service.pump.stopped)
        else:
            runner.check()
    has_pins = any(action.pin is not None for action in settings.values())
    with feed.attach("pins", actions) if has_pins else closing(actions):
        start_routines(service, mail, actions.runners.values())
        yield


class Actions:
    """The actions of one configuration. It holds the pins itself; the rest get the mail."""

    def __init__(
        self,
        actions: Mapping[str, Action],
        mail: Mail,
        model: Callable[[], Snapshot | None] = lambda: None,
        under_way: Callable[[], Sequence[Change]] = tuple,
    ) -> None:
        self._mail, self._model, self._under_way = mail, model, under_way
        self.runners = {name: Runner(name, x, mail, self._renamed) for name, x in actions.items()}
        self._on_trial: set[Runner] = set()

    def hear(self, results: Sequence[Output]) -> None:
        """Hold each pin while its cause is under way, and for a moment if that is over already."""
        starts = [x for x in results if isinstance(x, Change) and x.phase == "start"]
        for runner in self.runners.values():
            if runner.action.pin is None or runner in self._on_trial:
                continue
            is_wanted = self._has_cause(runner) or any(map(runner.is_for, starts))
            if runner.effect.is_held and not is_wanted:
                time.sleep(HANDOVER_S)
                is_wanted = self._has_cause(runner)
            if is_wanted != bool(runner.effect.is_held):
                runner.fire([{"phase": "start" if is_wanted else "end"}])

    def status(self) -> list[ActionStatus]:
        """Report on each action. To wait for what the model can never give is a problem too."""
        statuses = [runner.status() for runner in self.runners.values()]
        return [replace(x, problem=x.problem or _why_never(x, self._model())) for x in statuses]

    def trial(self, request: TryAction) -> ActionStatus:
        """Put a made-up start and end through one action, ahead of whatever waits."""
        if (runner := self.runners.get(request.name)) is None:
            names = ", ".join(self.runners) or "none"
            raise UsageError(f"There is no action {request.name!r}. The actions are: {names}.")
        start, span = _made_up_start(runner, request.label), uuid.uuid4()
        self._on_trial.add(runner)
        try:
            for line in self._trial_lines(runner, start, request.seconds):
                message = self._mail.message(line, span)
                if error := runner.fire([message | {"text": f"{message['text']} (a trial)"}], True):
                    raise FieldelmError(f"The action {runner.name} failed. {error}")
        finally:
            self._on_trial.discard(runner)
        return runner.status()

    def close(self) -> None:
        """Give the actions a moment to finish, and stop them."""
        deadline = time.monotonic() + FAREWELL_S
        for runner in self.runners.values():
            runner.close(deadline)

    def _renamed(self) -> Mapping[str, str]:
        return model.renamed if (model := self._model()) else {}

    def _has_cause(self, runner: Runner) -> bool:
        return any(map(runner.is_for, self._under_way()))

    def _trial_lines(self, runner: Runner, start: Change, seconds: float) -> Iterator[Change]:
        """One message is enough for a phone, and a pin that has a true cause stays held."""
        action, is_pin = runner.action, runner.action.pin is not None
        phases = ("start",) if action.notify else action.phases(start.type)
        if "start" in phases:
            yield start
        if "end" in phases or is_pin:
            time.sleep(seconds if "start" in phases else 0)
            if not (is_pin and self._has_cause(runner)):
                yield replace(start, phase="end", end=seconds)


def _why_never(action: ActionStatus, model: Snapshot | None) -> str | None:
    if model is None:
        return None
    background = model.manifest.events.background if model.manifest.events else ()
    for label in action.labels:
        if label not in model.classes:
            return f"The model has no class {label!r}; it has {', '.join(model.classes)}."
        if label in background and "alarm" not in action.on:
            return f"{label!r} is this model's background, which gives no events."
    if "alarm" in action.on and model.manifest.anomaly is None:
        return "This model has no anomaly score, so it gives no alarms. Train it again."
    return None


def _made_up_start(runner: Runner, label: str | None) -> Change:
    if label and runner.labels and label not in runner.labels:
        raise UsageError(f"This action is not for {label!r}, only for {', '.join(runner.labels)}.")
    label = label or next(iter(runner.labels), None)
    match runner.action.causes:
        case ["alarm", *_]:
            return Alarm("start", 0.0, start=0.0, end=None, peak=2.0, change="trial", label=label)
        case ["outage", *_]:
            return Outage("start", 0.0, sensor="trial", start=0.0, end=None, cause="silent")
    return Event("start", 0.0, label or "trial", start=0.0, end=None, confidence=1.0)
