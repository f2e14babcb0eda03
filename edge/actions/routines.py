"""The signs of life: a heartbeat while all is watched, and a report each day."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from edge.actions.runner import Runner
from edge.protocol.delivery import CALM_STATES, is_watching
from edge.protocol.history import History, TrendStep
from edge.service.feed import supervised
from edge.service.mail import Mail, Mailbox, Message
from edge.service.service import Service
from firmware_bridge.errors import FieldelmError

HEARTBEAT_S = 50.0  # Uptime Kuma expects one every 60 s
STUCK_S = 900.0
SETTLING_S = 120.0  # after a start, before the report may say that nothing is watched
QUICK_LOOK_S, SLOW_LOOK_S = 1.0, 60.0
DAY_S, TREND_DAYS = 86_400, 7
_FIGURES = {
    "usual_anomaly": "Anomaly score {:.2f}",
    "velocity": "Velocity {:.1f} mm/s",
    "max_temperature": "Temperature {:.1f}",
}


def start_routines(service: Service, mail: Mail, runners: Collection[Runner]) -> None:
    """Start the heartbeats and the daily reports that these actions ask for."""
    for runner in runners:
        if runner.action.heartbeat:
            supervised(runner.name, partial(_keep_beating, service, mail, runner), runner.stopped)
        if runner.action.daily and runner.mailbox:
            work = partial(_keep_reporting, service, mail, runner.mailbox, runner.action.daily)
            supervised(f"report {runner.name}", work, runner.stopped)


def _keep_beating(service: Service, mail: Mail, runner: Runner) -> None:
    """A device whose alarms cannot get out is no better than a dead one."""
    every_s, wait_s = runner.action.every or HEARTBEAT_S, 0.0
    while not runner.stopped.wait(wait_s):
        wait_s = min(every_s, QUICK_LOOK_S)
        if is_watching(service.condition(), service.feed.latest) and mail.waited_s() < STUCK_S:
            runner.fire([{}])
            wait_s = every_s


def _keep_reporting(service: Service, mail: Mail, mailbox: Mailbox, time_of_day: str) -> None:
    """A report that fell due while the device was off is sent later that day."""
    due, wait_s = datetime.strptime(time_of_day, "%H:%M").time(), QUICK_LOOK_S
    while not service.pump.stopped.wait(wait_s):
        if not (service.feed.latest or service.clock.elapsed() > SETTLING_S):
            continue
        now = datetime.now()
        wait_s = SLOW_LOOK_S - now.second
        if now.time() >= due:
            mail.report(mailbox, str(now.date()), partial(_report, service))


def _report(service: Service) -> tuple[Message, str]:
    now, condition = time.time(), service.condition()
    is_well = condition.state in CALM_STATES and not condition.unwatched
    hours, trend = round(condition.running_s / 3600, 1), None
    with suppress(FieldelmError):
        week = History(now - (TREND_DAYS + 1) * DAY_S, now, limit=0, step_s=DAY_S)
        trend = service.router.call(week).trend
    unwatched = "".join(f" {name}: {cause}." for name, cause in condition.unwatched.items())
    sentences = (
        "All is well." if is_well else f"Its state is: {condition.state}.{unwatched}",
        *describe_trend(trend or []),
        f"Running hours: {hours:,}. Starts: {condition.starts:,}.",
    )
    keys = {"type": "daily", "state": condition.state, "is_well": is_well, "running_hours": hours}
    return keys, " ".join(sentences)


def describe_trend(days: Sequence[TrendStep]) -> Iterator[str]:
    """Set the last day's highest figures beside those of the oldest day."""
    if not days or days[-1].step != TREND_DAYS:
        return
    first, last = days[0], days[-1]
    if last.alarm or last.outage:
        yield f"There was an {'alarm' if last.alarm else 'outage'} in the last day."
    for key, form in _FIGURES.items():
        if (value := getattr(last, key)) is not None:
            was, age = getattr(first, key), last.step - first.step
            change = f" ({value - was:+.2f} in {age} d)" if age and was is not None else ""
            yield f"{form.format(value)}{change}."
