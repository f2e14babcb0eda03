import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec

from edge.engine.results import Result
from edge.protocol.live import PageLinks
from fieldelm.device_options import SECONDS
from fieldelm.device_output import describe_line, print_links
from fieldelm.output import json_option, notice, print_json, print_table, say, show_progress

STORY_S = 12.0
SHOWN_EVERY = 8  # windows


@click.command("demo")
@click.option("--seconds", type=SECONDS, help="How long to stream. Default: 12; a page, for ever.")
@click.option("--listen", metavar="HOST:PORT", help="Show the live page, and teach it yourself.")
@click.option("--watch", is_flag=True, help="Train on healthy running alone, and raise alarms.")
@json_option
def command(seconds: float | None, listen: str | None, watch: bool, as_json: bool) -> None:
    """Train, stream and teach a simulated motor. It needs no hardware and no download."""
    from export.demo.rig import wired_up
    from export.demo.story import (
        HEALTHY,
        speed_for,
        stream_and_teach,
        train_and_export,
        watch_and_teach,
    )

    tell = notice if as_json else say
    tell("All data here is simulated: a motor, with an accelerometer and a thermal camera.")
    with tempfile.TemporaryDirectory(prefix="fieldelm-demo-") as folder:
        with show_progress() as progress:
            trained = train_and_export(Path(folder), progress, only_healthy=watch)
        tell(
            f"\n1. Trained on {trained['takes']} takes of {', '.join(trained['classes'])}, "
            f"and exported to ONNX ({trained['onnx_bytes'] / 1e6:.1f} MB)."
        )
        if listen is not None:
            _show_page(trained.pop("path"), listen, seconds, as_json)
            return
        speed = speed_for(seconds or STORY_S)
        first = HEALTHY if watch else trained["classes"][0]
        with wired_up(trained.pop("path"), Path(folder, "state"), speed, first=first) as rig:
            tell(
                f"\n2. Streaming through two virtual serial ports, at {speed:.2g} times real time."
            )
            result = _narrate((watch_and_teach if watch else stream_and_teach)(rig), tell)
    if as_json:
        print_json({"simulated": True} | trained | result)
    else:
        _print_anomalies(result) if watch else _print_scores(result)
    tell("\nTo teach it yourself, in a browser: fieldelm demo --listen 127.0.0.1:8080")
    if not watch:
        tell("To see it watch from healthy data alone: fieldelm demo --watch")


def _show_page(model: Path, listen: str, seconds: float | None, as_json: bool) -> None:
    from export.demo.rig import wired_up
    from export.demo.story import tour

    tell = notice if as_json else say
    with wired_up(model, model.with_name("state"), 1.0, listen) as rig, suppress(KeyboardInterrupt):
        tell("\n2. Open the page. When it reads Unknown, teach it a new class. Ctrl-C stops.\n")
        links = rig.service.router.call(PageLinks()).links
        print_links(links)
        if as_json:
            print_json({"simulated": True, "url": links[0]})
        _narrate(tour(rig, seconds), tell)


def _narrate(lines: Iterable[dict[str, Any]], tell: Callable[[str], None]) -> dict[str, Any]:
    windows = lessons = 0
    for line in lines:
        if line["type"] == "scene":
            tell(f"   Motor: {line['label']}{'' if line['known'] else ' (never seen before)'}")
            windows = 0
        elif line["type"] == "taught":
            lesson = f"the last {line['seconds']:.0f} s were {line['label']}"
            tell(f"\n{'' if lessons else '3.':2} Taught the running service that {lesson}.")
            lessons += 1
        elif line["type"] == "alarm":
            tell(f"   {describe_line(msgspec.convert(line, Result))}")
        elif line["type"] == "window":
            windows += 1
            if windows % SHOWN_EVERY == 0:
                tell(f"   {describe_line(msgspec.convert(line, Result))}")
    return line


def _print_anomalies(result: dict[str, Any]) -> None:
    say("\n4. The anomaly score, whose limit is 1, before and after each lesson:\n")
    rows = (
        (x["motor"], x["taught"], f"{x['before']:.2f}", f"{x['after']:.2f}")
        for x in result["anomaly"]
    )
    print_table(("motor", "taught as", "before", "after"), rows, left=2)


def _print_scores(result: dict[str, Any]) -> None:
    before, after = result["before"], result["after"]
    rows = [(name, share, after["recall"][name]) for name, share in before["recall"].items()]
    rows.append(("all", before["accuracy"], after["accuracy"]))
    say("\n4. Live windows labelled right, before and after the lesson:\n")
    print_table(
        ("motor", "before", "after"), ((name, f"{b:.0%}", f"{a:.0%}") for name, b, a in rows)
    )
