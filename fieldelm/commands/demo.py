"""``fieldelm demo``: the real service on a simulated motor."""

import math
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click
from msgspec.structs import asdict

from edge.engine.results import Window
from edge.protocol.lessons import Taught
from edge.protocol.live import PageLinks
from export.demo import watching
from export.demo.data import HEALTHY
from export.demo.rig import Line, Rig, Scene, wired_up
from fieldelm.device_output import describe_line, print_links
from fieldelm.options import SECONDS
from fieldelm.output import notice, print_json, print_table, say, show_progress, wants_json

STORY_S, FASTEST = 12.0, 10.0
SHOWN_EVERY = 16  # windows


@click.command("demo")
@click.option("--seconds", type=SECONDS, help="Of each story. Default: 12; a page, for ever.")
@click.option("--listen", metavar="HOST:PORT", help="Show the live page, and teach it yourself.")
@click.option("--watch", is_flag=True, help="Only watch the motor, with no training.")
def demo(seconds: float | None, listen: str | None, watch: bool) -> None:
    """Watch, train on and teach a simulated motor. It needs no hardware and no download."""
    if not watch:
        import export.demo.story  # noqa: F401  # a missing host library is told of at once
    with tempfile.TemporaryDirectory(prefix="fieldelm-demo-") as folder:
        demo, result = _Demo(Path(folder), seconds, listen), dict[str, object]()
        demo.say("All data here is simulated: a motor, with an accelerometer and a thermal camera.")
        if watch or listen is None:
            result |= demo.watch()
        if not watch:
            result |= demo.classify()
    if listen is None:
        print_json({"simulated": True} | result)
        option = " --watch" if watch else ""
        demo.say(f"\nTo do it yourself in a browser: fieldelm demo{option} --listen 127.0.0.1:8080")


@dataclass
class _Demo:
    """Runs the stories and tells them. Each gives its keys of the JSON result."""

    folder: Path
    seconds: float | None
    listen: str | None
    steps: int = 0
    windows: int = 0

    def watch(self) -> dict[str, object]:
        speed = self._speed(watching.STREAMED_S)
        with wired_up(self.folder / "watch", None, HEALTHY, speed, self.listen, self.tell) as rig:
            if self.listen is not None:
                self.tell("Open the page, and watch this machine for 2 minutes. Ctrl-C stops.")
                return self._tour(rig, watching.tour)
            self.tell(f"Streaming through two virtual serial ports at {speed:.2g} times real time.")
            answers = watching.learn_and_watch(rig)
        self.tell("The anomaly score, whose limit is 1, before and after each lesson:\n")
        rows = [(x.motor, x.taught, f"{x.before:.2f}", f"{x.after:.2f}") for x in answers]
        print_table(("motor", "taught as", "before", "after"), rows, left=2)
        return {"anomaly": answers}

    def classify(self) -> dict[str, object]:
        from export.demo import story

        with show_progress() as progress:
            trained = story.train_and_export(self.folder, progress)
        self.tell(
            f"To tell conditions apart, it trained on {trained.takes} takes of "
            f"{', '.join(trained.classes)}, and exported to ONNX."
        )
        model, speed = self.folder / story.MODEL, self._speed(story.STREAMED_S)
        with wired_up(self.folder / "state", model, "idle", speed, self.listen, self.tell) as rig:
            if self.listen is not None:
                self.tell("Open the page. When the fault comes, give it a name. Ctrl-C stops.")
                return self._tour(rig, story.tour)
            learned = story.stream_and_teach(rig)
        before, after = learned.before, learned.after
        shares = [(name, share, after.recall[name]) for name, share in before.recall.items()]
        shares.append(("all", before.accuracy, after.accuracy))
        self.tell("Live windows labelled right, before and after the lesson:\n")
        rows = [(name, f"{old:.0%}", f"{new:.0%}") for name, old, new in shares]
        print_table(("motor", "before", "after"), rows)
        return asdict(trained) | asdict(learned)

    def say(self, text: str) -> None:
        notice(text) if wants_json() else say(text)

    def tell(self, line: Line) -> None:
        if isinstance(line, str):
            self.steps += 1
            self.say(f"\n{self.steps}. {line}")
        elif isinstance(line, Scene):
            self.windows = 0
            self.say(f"   Motor: {line.label}" + (f" ({line.hint})" if line.hint else ""))
        elif isinstance(line, Taught):
            self.say(f"   Taught it that the last {line.seconds:.0f} s were {line.label}.")
        elif not isinstance(line, Window):
            self.say(f"   {describe_line(line)}")
        else:
            self.windows += 1
            if self.windows % SHOWN_EVERY == 0:
                self.say(f"   {describe_line(line)}")

    def _speed(self, streamed_s: float) -> float:
        if self.listen is not None:
            return 1.0
        return min(FASTEST, max(1.0, streamed_s / (self.seconds or STORY_S)))

    def _tour(self, rig: Rig, tour: Callable[[Rig, float], None]) -> dict[str, object]:
        links = rig.service.router.call(PageLinks()).links
        print_links(links)
        print_json({"simulated": True, "url": links[0]})
        with suppress(KeyboardInterrupt):
            tour(rig, time.monotonic() + (self.seconds or math.inf))
        return {}
