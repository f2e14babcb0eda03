"""Findings about the service: whether it watches, whether its messages arrive, and its crashes."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from edge.device.blackbox import last_crash
from edge.protocol.delivery import Finding, is_watching
from edge.protocol.live import StatusReport

FIRST_WINDOW_S = 5.0  # on top of the window's own length
RECENT_S = 7 * 86_400


def check_watching(ask: Callable[[], StatusReport]) -> Finding:
    """Check that the stream is being judged. A service that has just started gets a moment."""
    status = ask()
    if not status.model:  # as on a new device, or one that only records
        message = "There is no model yet, so nothing is watched. Start with 'fieldelm baseline'."
        return Finding("watching", "warning", message)
    may_begin = all(x.state == "streaming" and not x.faults for x in status.sensors)
    deadline = time.monotonic() + (FIRST_WINDOW_S + (status.window_s or 0) if may_begin else 0)
    while not ((condition := status.condition) and is_watching(condition, status.latest)):
        if time.monotonic() > deadline:
            causes = (condition.unwatched if condition else {}).items()
            cause = "; ".join(f"{name}: {why}" for name, why in causes) or "no window comes"
            return Finding("watching", "failed", f"The machine is not being watched ({cause}).")
        time.sleep(0.25)
        status = ask()
    return Finding("watching", "ok", "Every sensor is being judged.")


def check_delivery(status: StatusReport) -> Iterator[Finding]:
    """Check each receiver. While one cannot be reached, an alarm would not arrive."""
    if status.outbox_problem:
        yield Finding("outbox", "failed", status.outbox_problem)
    receivers = [(f"action {x.name}", x.problem, x.waiting, x.does) for x in status.actions]
    if fleet := status.fleet:
        receivers.append(("broker", fleet.problem, fleet.waiting, fleet.broker))
    for name, problem, waiting, target in receivers:
        backlog = f" Messages waiting: {waiting:,}." if waiting else ""
        message = problem or f"No problem so far ({target})."
        yield Finding(name, "failed" if problem else "ok", message + backlog)


def check_last_crash(folder: Path, is_running: bool) -> Iterator[Finding]:
    """Tell of the service's last crash. After a week it is no longer a warning."""
    if crash := last_crash(folder, is_running):
        is_recent = time.time() - crash.date < RECENT_S
        message = (
            f"The service died at about {datetime.fromtimestamp(crash.date):%Y-%m-%d %H:%M}: "
            f"{crash.cause.rstrip('.')}. The report is in {crash.path}."
        )
        yield Finding("crash", "warning" if is_recent else "ok", message)
