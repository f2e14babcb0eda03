"""Events and counts on public recordings, with ``--background idle`` and nothing else."""

import argparse
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

from edge.recordings import Recording
from edge.signals.signal import Signal
from export.datasets import Dataset, load_dataset
from export.fitting.settings import Settings
from export.scoring.stretches import stretches_of
from export.training.held_out import evaluate_model
from export.training.trainer import evaluate_settings, train_model
from firmware_bridge.layout import ACCEL_CHANNELS as AXES
from firmware_bridge.layout import Layout

TRAINING_SHARE = 0.65
THERMAL_STEPS = {"mlx90640-actions": 1, "nagoya-actions-16x16": 3}  # one take in so many is used


def gestures(data):
    """Each person's first 65% to train, and the rest to test."""
    training, test = [], []
    for one in stretches_of(load_dataset([data / "actrec-gestures-continuous"]).recordings):
        edge = one.start + TRAINING_SHARE * one.seconds
        for part, span in ((training, (one.start, edge)), (test, (edge, one.end))):
            piece = one.between(*span)
            part += [piece.around(scene, 0) for scene in piece.scenes]
    return training, test


def falls(data):
    """The files in name order: the 1st, 3rd and so on to train."""
    files = sorted((data / "weda-falls-continuous").glob("*.csv"))
    return [load_dataset(files[first::2]).recordings for first in (0, 1)]


def repeated(test, label, pause_s):
    """Each person's test strokes, five at a time, with the start of an idle spell between them."""
    for one in stretches_of(test):
        strokes = [x for x in one.scenes if x.label == label]
        rests = cycle(x for x in one.scenes if x.label == "idle" and x.seconds >= pause_s)
        long = max((x for x in one.scenes if x.label == "idle"), key=lambda x: x.seconds)
        for first in range(0, len(strokes) - 4, 5):
            spans = [(long.start, long.start + 4)]
            for stroke, rest in zip(strokes[first : first + 5], rests, strict=False):
                spans += [(stroke.start, stroke.end), (rest.start, rest.start + pause_s)]
            parts = [one.between(*span).signals["accel"].values for span in [*spans, spans[0]]]
            yield np.concatenate(parts)


def events_in(model, samples):
    stream = model.stream()
    results = [*stream.feed({"accel": samples}), *stream.close()]
    return [x for x in results if x.type == "event" and x.phase == "end"]


def spotting(name, data, seed):
    training, test = {"gestures": gestures, "falls": falls}[name](data / "recordings")
    started, settings = time.process_time(), Settings(seed=seed, background=("idle",))
    model = train_model(Dataset(training, [], []), settings, score=False).model
    seconds = time.process_time() - started
    found = evaluate_model(model, Dataset(test, [], []), replay=True).stream
    print(
        f"{name}, seed {seed}: F1 {found.f1:.3f}, {found.found} of {found.recordings} found, "
        f"{found.false_events} false ({found.false_events_per_hour:.1f} an hour), delay "
        f"{found.delay_s:.2f} s; window {model.manifest.contract.window.seconds:g} s, trained in "
        f"{seconds:.0f} s"
    )
    for pause_s in (0.5, 1, 2) if name == "gestures" else ():
        counts = [
            sum(event.label == label for event in events_in(model, samples))
            for label in ("forehand", "backhand", "smash")
            for samples in repeated(test, label, pause_s)
        ]
        print(f"  five strokes with pauses of {pause_s} s: {counts} events")


def counted(recordings):
    """The count that a model of these recordings' one class gives for each."""
    model = train_model(Dataset(recordings, [], []), Settings(), score=False).model
    events = (events_in(model, one.signals["accel"].values) for one in recordings)
    return np.array([sum(event.count or 0 for event in own) for own in events])


def counts(data):
    """Repetitions of four people with the right arm, and steps."""
    takes = load_dataset([data / "recordings/shoulder-watch"], channels=AXES).recordings
    unseen = [x for x in takes if x.group in ("s06", "s07", "s08", "s09")]
    model = train_model(
        Dataset([x for x in takes if x not in unseen], [], []), Settings(channels=AXES), score=False
    ).model
    right = [x for x in unseen if x.name.endswith("right.csv")]
    events = [events_in(model, x.signals["accel"].values[:, :3]) for x in right]
    own = [
        sum(x.count or 0 for x in each if x.label == take.label)
        for each, take in zip(events, right, strict=True)
    ]
    for what, found in (
        ("each take as one event", counted([replace(x, label="exercise") for x in right])),
        ("by class, trained on the others", np.array(own)),
    ):
        print(
            f"shoulder-watch, {what}: {np.sum(abs(found - 20) <= 2)} of {len(right)} within 2 of 20"
        )
    steps = np.load(data / "machines/oxford-steps.npz")
    walks = [
        Recording(
            {"accel": Signal(Layout(AXES, unit="m/s2"), np.arange(len(x)) / 100, x)},
            name,
            "walk",
            name,
        )
        for x, name in zip(
            np.split(steps["x"] * steps["scale"], steps["start"][1:-1]),
            steps["name"].tolist(),
            strict=True,
        )
    ]
    for who, found in (("fieldelm", counted(walks)), ("its own counter", steps["app_steps"])):
        errors = 100 * abs(found / steps["steps"] - 1)
        print(f"oxford-steps, {who}: off by {errors.mean():.1f}%, at worst {errors.max():.1f}%")


def thermal(name, data, seed):
    """Takes played end to end, cross-validated by group."""
    takes = load_dataset([data / "recordings" / name]).recordings[:: THERMAL_STEPS[name]]
    stream = evaluate_settings(Dataset(takes, [], []), Settings(seed=seed), replay=True)[0].stream
    print(
        f"{name}, seed {seed}: F1 {stream.f1:.2f}, {stream.misses} of {stream.recordings} missed, "
        f"{stream.false_events} false; {stream.accuracy:.1%} of the windows right"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of recordings/")
    parser.add_argument("--seeds", type=int, default=3)
    sets = ["gestures", "falls", "counts", *THERMAL_STEPS]
    parser.add_argument("--sets", nargs="+", choices=sets, default=sets)
    options = parser.parse_args()
    for name in options.sets:
        if name == "counts":
            counts(options.data)
            continue
        for seed in range(options.seeds):
            (thermal if name in THERMAL_STEPS else spotting)(name, options.data, seed)


if __name__ == "__main__":
    main()
