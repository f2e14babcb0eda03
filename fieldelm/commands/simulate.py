import math
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from edge.recordings import ReadOptions, read_recording
from fieldelm.options import PATH
from fieldelm.output import counted, notice, print_json, say, warn
from fieldelm.reading_options import reading_options
from firmware_bridge.errors import UsageError
from firmware_bridge.simulator import Player, Track, VirtualPort
from firmware_bridge.simulator.player import captured_sources, replay
from firmware_bridge.simulator.virtual_port import linked_ports, plan_links
from firmware_bridge.sources.capture import is_capture
from firmware_bridge.wire.formats import FORMATS, find_format


@click.command("simulate")
@click.argument("recording", type=PATH)
@click.option(
    "--link",
    "links",
    metavar="[NAME=]PATH",
    multiple=True,
    required=True,
    help="Where the port appears. For a pair, give one for each sensor.",
)
@click.option(
    "--format",
    "wire",
    metavar="FORMAT",
    help=f"What to speak: {', '.join(FORMATS)}. The default, text, keeps every digit.",
)
@click.option(
    "--speed",
    type=click.FloatRange(min=0.001),
    default=1.0,
    metavar="X",
    help="Times real speed. Give the reader rate= if this is not 1.",
)
@click.option("--loop", is_flag=True, help="Start again at the end, until interrupted.")
@reading_options
def simulate(
    recording: Path,
    links: Sequence[str],
    wire: str | None,
    speed: float,
    loop: bool,
    reading: ReadOptions,
) -> None:
    """Play a recording, or captured bytes, into a virtual serial port.

    It starts when a program opens the port, and ends when that has read everything.
    """
    if math.isnan(speed):
        raise UsageError("--speed must be a number, as in --speed 10.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the links are removed
    if not is_capture(recording):
        _play(recording, links, wire or "text", speed, loop, reading)
    elif wire:
        raise UsageError(f"{recording} is a capture, which is played as it is. Leave out --format.")
    else:
        with linked_ports(
            plan_links(links, captured_sources(recording), recording, False)
        ) as ports:
            _announce(ports, {})
            _report("byte", ports, replay(ports, recording, speed, loop))


def _play(
    path: Path, links: Sequence[str], wire: str, speed: float, loop: bool, reading: ReadOptions
) -> None:
    shares_port = find_format(wire).shares_port
    recording = read_recording(path, reading)
    warn(*recording.notes)
    plan = plan_links(links, list(recording.signals), path, shares_port)
    tracks = [
        Track(name, one.layout, one.times, one.values, one.rate_hz)
        for name, one in recording.signals.items()
        if name in plan
    ]
    with linked_ports(plan) as ports:
        player = Player(ports, tracks, wire, speed, loop)
        _announce(ports, {track.name: f",rate={1 / track.period_s:.6g}" for track in tracks})
        player.run()
    _report("sample", ports, player.samples)


def _announce(ports: Mapping[str, VirtualPort], options: Mapping[str, str]) -> None:
    sensors = (f"--sensor {name}={ports[name].address}{options.get(name, '')}" for name in ports)
    notice(f"Waiting for a reader: {' '.join(sensors)}")


def _report(noun: str, ports: Mapping[str, VirtualPort], counts: Mapping[str, int]) -> None:
    rows = [{"name": n, "port": ports[n].address, f"{noun}s": counts[n]} for n in counts]
    print_json({"sensors": rows})
    for name, count in counts.items():
        say(f"Played {counted(count, noun)} of {name} into {ports[name].address}.")
