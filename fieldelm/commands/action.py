from contextlib import closing
from pathlib import Path

import click

from edge.protocol.base import Router, Target
from edge.protocol.delivery import ActionStatus, TryAction
from fieldelm.options import FILE, device_options, names_a_device
from fieldelm.output import print_json, print_table, say
from firmware_bridge.errors import UsageError


@click.command("action")
@click.argument("name")
@click.option("--label", help="The label to send. Default: the action's first, or 'trial'.")
@click.option(
    "--seconds",
    type=click.FloatRange(0, 600, min_open=True),
    default=2.0,
    show_default=True,
    help="From the made-up start to its end, for which a pin is held.",
)
@click.option(
    "--config", type=FILE, help="Fire an action of this file, on this computer, with no service."
)
@device_options
def action(
    target: Target, name: str, label: str | None, seconds: float, config: Path | None
) -> None:
    """Fire the running service's action NAME as a trial. 'status' lists the actions."""
    from edge.model.lesson import checked_label

    request = TryAction(name, None if label is None else checked_label(label), seconds)
    if config is None:
        status = target.call(request)
    elif names_a_device():
        raise UsageError("Give either --config, or --device and --state.")
    else:
        from edge.actions.dispatcher import Actions
        from edge.config import read_config
        from edge.service.clock import Clock
        from edge.service.mail import Mail
        from edge.service.outbox import Outbox

        settings = read_config(config)
        mail = Mail(Outbox(None), Clock(), settings.name)
        with closing(Actions(settings.actions, mail)) as actions:
            router = Router()
            router.add(TryAction, actions.trial)
            status = router.call(request)
    print_json(status)
    say(f"The action {name} worked: {status.does}.")


def describe_actions(actions: list[ActionStatus]) -> None:
    """Print the actions' part of ``status``."""
    say()
    header = ("action", "on", "does", "now", "waiting", "fired", "failed", "dropped")
    print_table(header, map(_row, actions), left=4)
    for action in actions:
        if action.problem:
            say(f"{action.name}: {action.problem}")


def _row(action: ActionStatus) -> list[object]:
    on = ", ".join(action.on) + (f" ({', '.join(action.labels)})" if action.labels else "")
    if action.busy_s is not None:
        now = f"busy for {action.busy_s:.0f} s"
    elif action.held:
        now = "held"
    else:
        now = "refused" if action.refused else "problem" if action.problem else "ready"
    counts = action.waiting, action.fired, action.failed, action.dropped
    return [action.name, on or "-", action.does, now, *counts]
