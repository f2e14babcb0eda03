"""What answering the device's top five clips does for a person or a cow that training never saw.

The first half of each of their takes is streamed, and the second halves are scored. Each answer is
the label of the take that the clip came from. The peer is five clips of the same length, at random.
"""

import argparse
import tempfile
from bisect import bisect_right
from datetime import datetime
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from edge.model.archive import pack_model
from edge.model.learner import Learner
from edge.model.lesson import Lesson
from edge.protocol.history import Review
from edge.protocol.lessons import FromClip, Teach
from edge.signals.windows import cut
from export.datasets import Dataset, load_dataset
from export.fitting.settings import Settings
from export.training.trainer import train_model
from tests.support.remembering import NOON, remembering

SETS = {
    "shoulder-watch": Settings(window=2, channels=("ax", "ay", "az")),
    "cow-collar": Settings(window=10),
}
ANSWERS, DRAWS, PAUSE_S = 5, 5, 5.0


def half(take, which):
    signal = take.signals["accel"]
    return {"accel": signal.rows(*[0, len(signal) // 2, len(signal)][which : which + 2])}


def right(model, scored):
    return sum(
        (np.array(model.classes)[(hidden @ model.beta).argmax(axis=1)] == label).sum()
        for hidden, label in scored
    )


def trial(file, takes, random):
    """Windows scored; right untaught, after the top clips, and after random ones."""
    untaught, contract = Learner.of(file).snapshot(), file.manifest.contract
    cuts = ((cut(half(x, 1), contract, contract.window.seconds), x.label) for x in takes)
    scored = [(untaught.graph.hidden(each.inputs), label) for each, label in cuts if len(each)]
    with (
        tempfile.TemporaryDirectory() as folder,
        remembering(Path(folder), pack_model(file)) as run,
    ):
        starts, lengths = [], []
        for take in takes:
            starts.append(run.clock.seconds)
            run.play(half(take, 0), PAUSE_S)
        for _ in range(ANSWERS):
            for clip in run.call(Review())["clips"][:1]:
                middle = (
                    datetime.fromisoformat(clip["start"]).timestamp() - NOON + clip["seconds"] / 2
                )
                label = takes[bisect_right(starts, middle) - 1].label
                run.call(Teach(label, FromClip(clip["id"]), new=True))
                lengths.append(clip["seconds"])
        chosen = right(run.device.view.model, scored)
    drawn = [
        right(Learner.of(file, random_lessons(takes, lengths, random)).snapshot(), scored)
        for _ in range(DRAWS)
    ]
    return sum(len(hidden) for hidden, _ in scored), right(untaught, scored), chosen, np.mean(drawn)


def random_lessons(takes, lengths, random):
    for seconds in lengths:
        room = np.array([half(take, 0)["accel"].seconds - seconds + 1e-3 for take in takes]).clip(
            1e-9
        )
        index = random.choice(len(takes), p=room / room.sum())
        signal = half(takes[index], 0)["accel"]
        start = signal.times[0] + random.uniform(0, room[index])
        yield Lesson.of(takes[index].label, {"accel": signal.between(start, start + seconds)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of recordings/")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    options = parser.parse_args()
    for name in options.sets:
        settings, random, rows = SETS[name], np.random.default_rng(0), []
        folder = options.data / "recordings" / name
        recordings = load_dataset([folder], channels=settings.channels).recordings
        for group in sorted({one.group for one in recordings}):
            others = Dataset([one for one in recordings if one.group != group], [], [])
            file = train_model(others, settings, score=False).file
            takes = [x for x in recordings if x.group == group and len(x.signals["accel"]) > 3]
            rows.append(trial(file, takes, random))
        shares = 100 * np.array(rows)[:, 1:] / np.array(rows)[:, :1].clip(1)
        pooled = 100 * np.sum(rows, axis=0)[1:] / np.sum(rows, axis=0)[0]
        for how, (before, chosen, drawn) in (
            ("all windows", pooled),
            ("mean of groups", shares.mean(0)),
        ):
            print(
                f"{name}, {how}: untaught {before:.1f}, top five {chosen:.1f}, random {drawn:.1f}"
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
