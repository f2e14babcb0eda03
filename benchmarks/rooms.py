"""A room model on another day: warmer, colder, in the sun, with a mug, and with someone still.

The people are real Nagoya takes: four to train on, and four others to test. The empty room and
every change to it are simulated. A window is right if it has its take's label and is not unknown.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge.api.model import Model
from edge.recordings import Recording
from edge.signals.signal import Signal
from export.datasets import Dataset, load_dataset
from export.fitting.settings import Settings
from export.training.trainer import train_model

LABELS, EMPTY = ("walk", "sit", "lie"), "empty"
TRAINING, TEST = ("s01", "s02", "s03", "s04"), ("s06", "s07", "s08", "s09")
SETTINGS = Settings(window=2, background=(EMPTY,))
WARMINGS = (-3, 0, 2, 5)
SKIN, NOISE, RATE_HZ, SIDE = 33.0, 0.07, 8.9, 16  # the sensor's own noise, rate and size
SUN, MUG = 3.0, 2.0  # degrees above the room, where a person shows about 1


class Day:
    """One person's real takes, and the empty room that they were recorded in."""

    def __init__(self, takes: Sequence[Recording], seed: int) -> None:
        self.takes, self.random = takes, np.random.default_rng(seed)
        walks = np.vstack([frames_of(take) for take in takes if take.label == "walk"])
        self.level = np.median(walks)
        self.scenery = np.median(walks - np.median(walks, axis=1, keepdims=True), axis=0)

    def empty(self, seconds: float, warming: float = 0) -> np.ndarray:
        noise = self.random.normal(0, NOISE, (round(seconds * RATE_HZ), SIDE**2))
        return self.level + warming + self.scenery + noise

    def empty_takes(self, count: int) -> Iterator[Recording]:
        take = self.takes[0]
        for index in range(count):
            frames = (self.empty(4) + self.random.normal(0, 0.3)).round(1)
            signal = Signal(
                take.signals["thermal"].layout, np.arange(len(frames)) / RATE_HZ, frames
            )
            yield replace(take, signals={"thermal": signal}, name=f"{EMPTY}{index}", label=EMPTY)

    def warmed(self, frames: np.ndarray, warming: float) -> np.ndarray:
        """The room rises and skin does not, so people fade. The sensor's noise does not shrink."""
        level = np.median(frames)
        gain = (SKIN - level - warming) / (SKIN - level)
        noise = self.random.normal(0, NOISE * np.sqrt(max(0, 1 - gain**2)), frames.shape)
        return level + warming + self.scenery + gain * (frames - level - self.scenery) + noise

    def still(self, label: str, seconds: float, warming: float) -> np.ndarray:
        """One moment of a take, without the slightest movement."""
        frames = frames_of(next(take for take in self.takes if take.label == label))
        moment = self.warmed(frames, warming)[len(frames) // 2 - 4 :][:9].mean(axis=0)
        return self.empty(seconds) - self.empty(1).mean() - self.scenery + moment

    def patch(self, radius: float) -> np.ndarray:
        offsets = np.indices((SIDE, SIDE)).reshape(2, -1).T - self.random.uniform(3, 12, 2)
        return np.exp(-(np.square(offsets / radius).sum(axis=1) ** 2))


def frames_of(take: Recording) -> np.ndarray:
    return take.signals["thermal"].values


def played(model: Model, frames: np.ndarray) -> list:
    stream = model.stream(rate=RATE_HZ)
    return [*stream.feed({"thermal": frames.round(1)}), *stream.close()]


def right(results: list, label: str) -> list[bool]:
    return [x.label == label and not x.unknown for x in results if x.type == "window"]


def starts(results: list, kind: str) -> int:
    return sum(x.type == kind and x.phase == "start" for x in results)


def on_another_day(model: Model, days: Sequence[Day], warming: float) -> str:
    hits, windows, alarms = Counter[str](), Counter[str](), 0
    for day in days:
        takes = [(take.label, day.warmed(frames_of(take), warming)) for take in day.takes]
        for label, frames in [*takes, (EMPTY, day.empty(20, warming))]:
            results = played(model, frames)
            hits[label] += sum(right(results, label))
            windows[label] += len(right(results, label))
            alarms += starts(results, "alarm")
    shares = {label: hits[label] / windows[label] for label in (*LABELS, EMPTY)}
    each = ", ".join(f"{label} {share:.0%} of {windows[label]}" for label, share in shares.items())
    pooled, by_class = hits.total() / windows.total(), np.mean(list(shares.values()))
    return f"{pooled:.1%} of windows right, {by_class:.1%} by class ({each}), {alarms} alarms"


def with_a_patch(model: Model, days: Sequence[Day], radius: float, course: np.ndarray) -> str:
    """The patch's warmth runs through ``course`` in 12 minutes, and then the people come in."""
    empty, people, events = [], [], 0
    for day in days:
        patch, frames = day.patch(radius), day.empty(720)
        warmth = np.interp(np.linspace(0, len(course) - 1, len(frames)), range(len(course)), course)
        stream = model.stream(rate=RATE_HZ)
        results = stream.feed({"thermal": (frames + warmth[:, None] * patch).round(1)})
        empty, events = empty + right(results, EMPTY), events + starts(results, "event")
        for take in day.takes:
            first = (day.empty(3), frames_of(take)[: round(SETTINGS.window * RATE_HZ)])
            stream.feed({"thermal": (np.vstack(first) + warmth[-1] * patch).round(1)})
            rest = frames_of(take)[len(first[1]) :] + warmth[-1] * patch
            people += right(stream.feed({"thermal": rest.round(1)}), take.label)
    return f"{events} events, {np.mean(empty):.0%} empty; then people {np.mean(people):.0%} right"


def after_an_hour(model: Model, day: Day, label: str, warming: float) -> str:
    results = played(model, day.still(label, 3600, warming))
    seen = [x.label != EMPTY for x in results if x.type == "window"]
    named = np.mean(right(results, label)[-240:])
    return f"seen in {np.mean(seen):.0%} of the hour, and {named:.0%} right in the last minute"


def after_a_warm_lesson(model: Model, days: Sequence[Day]) -> str:
    frames, taught = days[0].empty(20, 5), Model(model.file)
    length = round(2 * RATE_HZ)
    windows = frames[: len(frames) // length * length].reshape(-1, length, SIDE, SIDE)
    taught.learn({"thermal": windows.round(1)}, [EMPTY] * len(windows))
    return on_another_day(taught, days, 5)


def days_of(recordings: Sequence[Recording], people: Sequence[str]) -> list[Day]:
    takes = [[x for x in recordings if x.group == one and x.label in LABELS] for one in people]
    return [Day(own, seed=int(own[0].group[1:])) for own in takes]


def trained(days: Sequence[Day], seed: int) -> Model:
    takes = [take for day in days for take in (*day.takes, *day.empty_takes(16))]
    return train_model(Dataset(takes, [], []), replace(SETTINGS, seed=seed), score=False).model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of recordings/")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    recordings = load_dataset([options.data / "recordings/nagoya-actions-16x16"]).recordings
    model, days = trained(days_of(recordings, TRAINING), options.seed), days_of(recordings, TEST)
    for warming in WARMINGS:
        print(f"{warming:+} °C: {on_another_day(model, days, warming)}")
    print(f"+5 °C, with the empty room taught: {after_a_warm_lesson(model, days)}")
    sun, mug = SUN * np.arange(13).clip(max=10) / 10, MUG * (np.arange(720) > 30)
    print(f"Sun over ten minutes: {with_a_patch(model, days, 3, sun)}")
    print(f"A mug that stays hot: {with_a_patch(model, days, 0.9, mug)}")
    for day, label, warming in zip(days, ("sit", "lie"), (0, 5), strict=False):
        print(f"Still ({label}) at {warming:+} °C: {after_an_hour(model, day, label, warming)}")


if __name__ == "__main__":
    main()
