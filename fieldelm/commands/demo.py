import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from fieldelm.device_options import SECONDS
from fieldelm.output import json_option, notice, print_json, print_table, say, show_progress
from fieldelm.stream_output import describe_line

SHOWN_EVERY = 8  # windows


@click.command("demo")
@click.option("--seconds", type=SECONDS, default=12, show_default=True, help="How long to stream.")
@json_option
def command(seconds: float, as_json: bool) -> None:
    """Train, stream and teach a simulated motor. It needs no hardware and no download."""
    from export.demo.rig import wired_up
    from export.demo.story import speed_for, stream_and_teach, train_and_export

    tell = notice if as_json else say
    tell("All data here is simulated: a motor, with an accelerometer and a thermal camera.")
    with tempfile.TemporaryDirectory(prefix="fieldelm-demo-") as folder:
        with show_progress() as progress:
            trained = train_and_export(Path(folder), progress)
        tell(
            f"\n1. Trained on {trained['takes']} takes of {', '.join(trained['classes'])}, "
            f"and exported to ONNX ({trained['onnx_bytes'] / 1e6:.1f} MB)."
        )
        speed = speed_for(seconds)
        with wired_up(trained.pop("path"), Path(folder, "state"), speed) as rig:
            tell(
                f"\n2. Streaming through two virtual serial ports, at {speed:.2g} times real time."
            )
            result = _narrate(stream_and_teach(rig), tell)
    print_json({"simulated": True} | trained | result) if as_json else _print_scores(result)


def _narrate(lines: Iterable[dict[str, Any]], tell: Callable[[str], None]) -> dict[str, Any]:
    windows = 0
    for line in lines:
        if line["type"] == "scene":
            tell(f"   Motor: {line['label']}{'' if line['known'] else ' (never seen before)'}")
            windows = 0
        elif line["type"] == "taught":
            lesson = f"the last {line['seconds']:.0f} s were {line['label']}"
            tell(f"\n3. Taught the running service that {lesson}.")
        elif line["type"] == "window":
            windows += 1
            if windows % SHOWN_EVERY == 0:
                tell(f"   {describe_line(line)}")
    return line


def _print_scores(result: dict[str, Any]) -> None:
    before, after = result["before"], result["after"]
    rows = [(name, share, after["recall"][name]) for name, share in before["recall"].items()]
    rows.append(("all", before["accuracy"], after["accuracy"]))
    say("\n4. Live windows labelled right, before and after the lesson:\n")
    print_table(
        ("motor", "before", "after"), ((name, f"{b:.0%}", f"{a:.0%}") for name, b, a in rows)
    )
