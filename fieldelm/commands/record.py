from pathlib import Path

import click

from edge.protocol.live import RecordTake
from fieldelm.device_options import SECONDS, find_target, sensor_option, state_folder, state_option
from fieldelm.output import json_option, print_json, say, show_progress, warn
from firmware_bridge.errors import UsageError


@click.command("record")
@click.option("--label", required=True, help="What the sensors will be shown.")
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DATA"
)
@sensor_option
@click.option("--group", help="The person, day or run. Scores come from held-out groups.")
@click.option(
    "--seconds", type=SECONDS, default=10, show_default=True, help="Ctrl-C ends it early."
)
@state_option
@click.option("--device", metavar="[USER@]HOST", help="A device to record through, by SSH.")
@json_option
def command(
    label: str,
    out: Path,
    sensors: tuple[str, ...],
    group: str | None,
    seconds: float,
    state: str | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Record one labelled take into DATA, from the ports or through a running service."""
    from edge.model.lesson import checked_label
    from edge.recordings import Recording, write_recording
    from edge.service.control import is_serving
    from edge.service.takes import check_writable, collect, record_sources
    from firmware_bridge.sources.settings import parse_sensors

    if sensors and device:
        raise UsageError("A device records from its own sensors. Leave out --sensor or --device.")
    label = checked_label(label)
    if not sensors and (device or state or is_serving(state_folder(None))):
        replies = find_target(state, device).ask(RecordTake(seconds))
    else:
        replies = record_sources(parse_sensors(sensors), seconds)
    check_writable(out)
    with show_progress() as progress:
        signals, warnings = collect(replies, seconds, f"Recording {label}", progress)
    files = write_recording(out, Recording(signals, label, label, group))
    for warning in warnings:
        warn(warning)
    samples = {name: len(signal) for name, signal in signals.items()}
    if as_json:
        print_json({"files": list(map(str, files)), "samples": samples, "warnings": warnings})
        return
    for (name, signal), path in zip(signals.items(), files, strict=False):
        say(f"Saved {signal.seconds:.1f} s of {name} ({samples[name]:,} samples) as {path}")
