import click

from edge.engine.results import Condition
from edge.inputs.health import Health
from edge.protocol.base import Target
from edge.protocol.live import Status
from fieldelm.commands.action import describe_actions
from fieldelm.commands.baseline import describe_baseline
from fieldelm.device_output import describe_change, describe_window, print_result
from fieldelm.fleet_output import check_fleet_options, describe_membership, fleet_option, show_fleet
from fieldelm.options import SECONDS, device_options
from fieldelm.output import counted, print_json, print_table, say


@click.command("status")
@fleet_option
@click.option("--group", help="Only this group, with --fleet.")
@device_options
def status(target: Target, fleet: str | None, group: str | None) -> None:
    """Show the model, the lessons and the health of each sensor, or a whole fleet."""
    check_fleet_options(fleet, group)
    if fleet is not None:
        show_fleet(fleet, group)
        return
    status = target.call(Status())
    print_json(status)
    say(f"Service:  {'running' if status.running else 'not running'}")
    if status.condition and status.model:
        _describe_condition(status.condition)
    if status.model:
        say(f"Model:    {status.model} ({status.method}, {status.window_s:.3g} s windows)")
        if name := status.model_name:
            say(f"          {name}, made {(status.model_date or 'on an unknown day')[:10]}")
        say(f"Classes:  {', '.join(status.classes)}")
    else:
        say("Model:    none yet; 'fieldelm baseline' or 'fieldelm teach' starts one")
    unusable = f" ({count} unusable by this model)" if (count := status.lessons_unusable) else ""
    say(f"Lessons:  {status.lessons}{unusable}")
    if status.baseline:
        say(f"Baseline: {describe_baseline(status.baseline)}")
    if status.previous:
        say(f"Earlier:  {', '.join(status.previous)}")
    if status.latest:
        say(f"Now:      {describe_window(status.latest)}")
    for start in status.under_way:
        say(f"          {describe_change(start)}")
    if status.fleet:
        describe_membership(status.fleet)
    for text in filter(None, (status.rolled_back, status.outbox_problem, status.card.warning)):
        say(text)
    if problem := status.history and status.history.problem:
        say(f"History is not being kept. {problem}")
    if status.history and status.history.loss:
        say(status.history.loss)
    if status.running and status.sensors:
        say()
        _describe_sensors(status.sensors)
    if actions := status.actions:
        describe_actions(actions)


def _describe_condition(condition: Condition) -> None:
    figures = [
        condition.state.upper() if condition.state in ("warning", "danger") else condition.state
    ]
    if condition.velocity is not None:
        figures.append(f"{condition.velocity:.3g} mm/s")
    if condition.max_temperature is not None:
        figures.append(f"hottest {condition.max_temperature:.1f}")
    if condition.running_s:
        hours, starts = condition.running_s / 3600, counted(condition.starts, "start")
        figures.append(f"{hours:,.1f} running hours, {starts}")
    say(f"State:    {', '.join(figures)}")
    for name, cause in condition.unwatched.items():
        say(f"          {name} is not watched ({cause})")


def _describe_sensors(sensors: list[Health]) -> None:
    header = ("sensor", "state", "port", "format", "Hz", "measured", "samples", "lost", "gaps")
    print_table(header, map(_row, sensors), left=4)
    for sensor in sensors:
        texts = sensor.problem, *sensor.faults.values(), *sensor.notes
        for text in filter(None, texts):
            say(f"{sensor.name}: {text}")
        for line in sensor.stderr:
            say(f"{sensor.name} said: {line}")
        if counts := sensor.faulty_windows:
            kinds = ", ".join(f"{kind} {count:,}" for kind, count in counts.items())
            say(f"{sensor.name}: windows affected since the start: {kinds}")


def _row(sensor: Health) -> list[str]:
    words = [word or "-" for word in (sensor.name, sensor.state, sensor.port, sensor.format)]
    rates = [f"{rate:g}" if rate else "-" for rate in (sensor.rate_hz, sensor.measured_rate_hz)]
    return [*words, *rates, *(f"{count:,}" for count in (sensor.samples, sensor.lost, sensor.gaps))]


@click.command("watch")
@click.option("--events", is_flag=True, help="Print events, and not every window.")
@click.option("--alarms", is_flag=True, help="Print alarms and outages, and not every window.")
@click.option("--seconds", type=SECONDS, help="Stop after this long.")
@device_options
def watch(target: Target, events: bool, alarms: bool, seconds: float | None) -> None:
    """Follow the labels, events and alarms of a running service."""
    from export.remote.connection import Connection

    chosen = {"notice": True, "event": events, "alarm": alarms, "outage": alarms}
    for result in Connection(target).watch(seconds):
        if chosen.get(result.type) or not (events or alarms):
            print_result(result)
