"""The signs of life: a heartbeat while all is watched, and a report each day."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from edge.actions.runner import Runner
from edge.protocol.delivery import CALM_STATES, is_watching
from edge.protocol.history import History, TrendStep
from edge.service.feed import supervised
from edge.service.mail import Mail, Mailbox
from edge.service.service import Service
from firmware_bridge.errors import FieldelmError

HEARTBEAT_S = 50.0  # Uptime Kuma expects one every 60 s
STUCK_S = 900.0
SETTLING_S = 120.0  # after a start, before the report may say that nothing is watched
LOOK_S, DAY_S, TREND_DAYS = 2.0, 86_400, 7
_FIGURES = {
    "usual_anomaly": "Anomaly score {:.2f}",
    "velocity": "Velocity {:.1f} mm/s",
    "max_temperature": "Temperature {:.1f}",
}


def start_routines(service: Service, mail: Mail, runners: Collection[Runner]) -> None:
    """Start the heartbeats and the daily reports that these actions ask for."""

    def can_be_trusted() -> bool:
        """A device whose alarms cannot get out is no better than a dead one."""
        stuck = (x for x in runners if x.mailbox and x.mailbox.waiting and x.failing_s > STUCK_S)
        return is_watching(service.condition(), service.feed.latest) and not any(stuck)

    for runner in runners:
        if runner.action.heartbeat:
            runner.repeat(can_be_trusted, runner.action.every or HEARTBEAT_S)
        if runner.action.daily and runner.mailbox:
            report = _DailyReport(service, mail, runner.mailbox, runner.action.daily)
            supervised(f"report {runner.name}", report.keep_sending, service.pump.stopped)


class _DailyReport:
    """One that fell due while the device was off is sent later that day."""

    def __init__(self, service: Service, mail: Mail, mailbox: Mailbox, time_of_day: str) -> None:
        self._service, self._mail, self._mailbox = service, mail, mailbox
        self._due = datetime.strptime(time_of_day, "%H:%M").time()
        self._fact = f"reported by {mailbox.name}"

    def keep_sending(self) -> None:
        """Send each day's report, until the service stops."""
        service, reported = self._service, self._service.device.fact(self._fact)
        while not service.pump.stopped.wait(LOOK_S):
            now = datetime.now()
            is_due = now.time() >= self._due and str(now.date()) != reported
            is_settled = service.feed.latest or service.clock.elapsed() > SETTLING_S
            if is_due and is_settled:
                self._send()
                reported = str(now.date())
                with suppress(FieldelmError):  # a full card
                    service.device.set_fact(self._fact, reported)

    def _send(self) -> None:
        now, condition = time.time(), self._service.condition()
        is_well = condition.state in CALM_STATES and not condition.unwatched
        hours, trend = round(condition.running_s / 3600, 1), None
        with suppress(FieldelmError):
            week = History(now - (TREND_DAYS + 1) * DAY_S, now, limit=0, step_s=DAY_S)
            trend = self._service.router.call(week).trend
        unwatched = "".join(f" {name}: {cause}." for name, cause in condition.unwatched.items())
        sentences = (
            "All is well." if is_well else f"Its state is: {condition.state}.{unwatched}",
            *describe_trend(trend or []),
            f"Running hours: {hours:,}. Starts: {condition.starts:,}.",
        )
        keys = {"type": "daily", "state": condition.state, "is_well": is_well}
        self._mail.send(self._mailbox, keys | {"running_hours": hours}, " ".join(sentences))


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
