"""The demo's first story: no training, a baseline, and then alarms. It needs no host library."""

import itertools
import statistics
import time

from msgspec import Struct

from edge.model.manifest import NORMAL
from edge.protocol.baseline import StartBaseline
from edge.protocol.live import RecordTake
from export.demo.data import HEALTHY, HEAVY_LOAD, NOVEL
from export.demo.rig import Rig, Scene

BASELINE_S, WATCHED_S, TOURED_S = 60.0, 10.0, 30.0
STREAMED_S = BASELINE_S + 6 * WATCHED_S
TOUR = (
    Scene(HEALTHY, "as in the baseline"),
    Scene(HEAVY_LOAD, "healthy, so if it alarms, answer that this is normal"),
    Scene(HEALTHY, "as in the baseline"),
    Scene(NOVEL, "a fault, which alarms whether or not you have named it"),
)


class Answered(Struct):
    """The usual anomaly score of one of the motor's conditions, before and after its lesson."""

    motor: str
    taught: str
    before: float
    after: float


def learn_and_watch(rig: Rig) -> list[Answered]:
    """Run a baseline, and then answer the alarms of a new load and of a fault."""
    rig.service.router.call(RecordTake(1.0))  # waits until both sensors stream
    rig.service.router.call(StartBaseline(BASELINE_S))
    rig.tell(f"With no model, it learns what is normal: fieldelm baseline --for {BASELINE_S:g}s")
    rig.show(Scene(HEALTHY), BASELINE_S / 2)
    rig.show(Scene("idle"), BASELINE_S / 4)
    while (baseline := rig.service.status().baseline) and baseline.learning:
        rig.follow(1.0)
    rig.tell("The baseline has ended, and the device watches.")
    rig.show(Scene(HEALTHY, "as in the baseline, so there is no alarm"), WATCHED_S)
    return [
        _answer(rig, Scene(HEAVY_LOAD, "healthy, but the baseline never met it"), NORMAL),
        _answer(rig, Scene(NOVEL, "a fault, which will still alarm once it has a name"), NOVEL),
    ]


def tour(rig: Rig, until: float) -> None:
    """Run healthily until the user's baseline has ended, and then go round ``TOUR``."""
    scenes = itertools.cycle(TOUR)
    while time.monotonic() < until:
        baseline = rig.service.status().baseline
        if baseline and not baseline.learning:
            rig.show(next(scenes), TOURED_S)
        else:
            rig.results.drain()
            time.sleep(0.5)


def _answer(rig: Rig, scene: Scene, label: str) -> Answered:
    before = [window.anomaly or 0 for window in rig.show(scene, WATCHED_S)]
    rig.teach(label, WATCHED_S)
    after = [window.anomaly or 0 for window in rig.follow(WATCHED_S)]
    return Answered(scene.label, label, statistics.median(before), statistics.median(after))
