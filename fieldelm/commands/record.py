from pathlib import Path

import click

from edge.client import LocalDevice
from edge.device.folder import default_state
from edge.protocol.base import Target
from edge.protocol.live import RecordTake
from fieldelm.options import (
    FOLDER,
    SECONDS,
    device_options,
    names_a_device,
    sensor_option,
)
from fieldelm.output import print_json, say, show_progress, warn
from firmware_bridge.errors import UsageError


@click.command("record")
@click.option("--label", required=True, help="What the sensors will be shown.")
@click.option("--out", required=True, type=FOLDER, metavar="DATA")
@sensor_option
@click.option("--group", help="The person, day or run. Scores come from held-out groups.")
@click.option(
    "--seconds", type=SECONDS, default=10, show_default=True, help="Ctrl-C ends it early."
)
@device_options
def command(
    label: str,
    out: Path,
    sensors: tuple[str, ...],
    group: str | None,
    seconds: float,
    target: Target,
) -> None:
    """Record one labelled take into DATA, from the ports or through a running service."""
    from edge.model.lesson import checked_label
    from edge.recordings import Recording, write_recording
    from edge.service.control import is_serving
    from edge.service.takes import check_writable, collect, record_sources
    from firmware_bridge.sources.settings import parse_sensors

    if sensors and not isinstance(target, LocalDevice):
        raise UsageError("A device records from its own sensors. Leave out --sensor or --device.")
    label = checked_label(label)
    if not sensors and (names_a_device() or is_serving(default_state())):
        replies = target.ask(RecordTake(seconds))
    else:
        replies = record_sources(parse_sensors(sensors), seconds)
    check_writable(out)
    with show_progress() as progress:
        signals, warnings = collect(replies, seconds, f"Recording {label}", progress)
    files = write_recording(out, Recording(signals, label, label, group))
    warn(*warnings)
    samples = {name: len(signal) for name, signal in signals.items()}
    print_json({"files": list(map(str, files)), "samples": samples, "warnings": warnings})
    for (name, signal), path in zip(signals.items(), files, strict=False):
        say(f"Saved {signal.seconds:.1f} s of {name} ({samples[name]:,} samples) as {path}")
