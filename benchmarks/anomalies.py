"""The anomaly score on public machine recordings, with default settings, beside three peers.

The peers see each window's spectral features, standardised, and get the same share of training
windows over their limit as ours aims for.
"""

import argparse
import re
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.compare.spectral import spectral_features
from edge.api.model import Model
from edge.engine.engine import classify_recording
from edge.model.lesson import Lesson
from edge.model.limits import FALSE_SHARE
from edge.recordings import read_recording
from edge.signals.windows import cut
from export.datasets import Dataset, load_dataset
from export.fitting.settings import Settings
from export.training.trainer import train_model

FIT_ROWS, FIT_SNAPSHOTS, TAUGHT_BURSTS = 400, 8, 30
GAINS = (1, 1.5, 2, 3, 10, 30)
OURS = "fieldelm"


class Ours:
    def __init__(self, recordings, **settings):
        self.recordings = list(recordings)
        self.model = train_model(
            Dataset(self.recordings, [], []), Settings(**settings), score=False
        ).model
        self.contract = self.model.manifest.contract

    def results(self, signals):
        stream = self.contract.window.kind != "take"
        return list(classify_recording(self.model.learner.snapshot(), signals, stream))

    def scores(self, signals):
        return np.array([x.anomaly or 0 for x in self.results(signals) if x.type == "window"])

    def taught(self, recordings):
        lessons = [Lesson.of(one.label, one.signals) for one in recordings]
        self.model = Model(self.model.file.with_lessons(lessons))
        return self


class Peer:
    def __init__(self, name, ours, recordings=()):
        self.name, self.ours = name, ours
        rows = np.concatenate([self._features(x.signals) for x in [*ours.recordings, *recordings]])
        self.scaler = StandardScaler().fit(rows)
        count = max(1, min(8, len(rows) // 4))
        self.model = {
            "k-means": KMeans(count, n_init=3, random_state=0),
            "Gaussian mixture": GaussianMixture(
                max(1, count // 2), covariance_type="diag", reg_covar=0.01, random_state=0
            ),
            "isolation forest": IsolationForest(random_state=0),
        }[name].fit(self.scaler.transform(rows))
        usual = self._distances(rows)
        self.least, self.limit = usual.min(), np.quantile(usual, 1 - FALSE_SHARE)

    def _features(self, signals):
        return spectral_features(
            cut(signals, self.ours.contract, check=False).inputs["accel"]
        ).astype(float)

    def _distances(self, rows):
        rows = self.scaler.transform(rows)
        if self.name == "k-means":
            return self.model.transform(rows).min(axis=1)
        return -self.model.score_samples(rows)

    def scores(self, signals):
        return (self._distances(self._features(signals)) - self.least) / (
            self.limit - self.least + 1e-12
        )

    def taught(self, recordings):
        return Peer(self.name, self.ours, recordings)


def entrants(recordings, **settings):
    ours = Ours(recordings, **settings)
    names = ("k-means", "Gaussian mixture", "isolation forest")
    return {OURS: ours} | {name: Peer(name, ours) for name in names}


def skab(data):
    """Fit on each run's first 400 rows, and judge each later row by the latest window."""
    truth, said = [], {}
    for path in sorted((data / "skab-pump").glob("*.csv")):
        if path.name.startswith("healthy"):
            continue
        whole, labels = (
            read_recording(path),
            np.loadtxt(path, str, delimiter=",", skiprows=1)[:, -1],
        )
        [(sensor, signal)] = whole.signals.items()
        start = replace(
            whole, label="normal", group="run", signals={sensor: signal.rows(0, FIT_ROWS)}
        )
        truth += list(labels[FIT_ROWS:] != "normal")
        tried = entrants([start])
        ends = cut(whole.signals, tried[OURS].contract, check=False).times
        latest = (
            np.searchsorted(ends, signal.times[FIT_ROWS:] + 1 / signal.rate_hz + 1e-6, "right") - 1
        )
        for name, entrant in tried.items():
            said.setdefault(name, []).extend(entrant.scores(whole.signals)[latest] > 1)
    truth = np.array(truth)
    for name, flags in ((name, np.array(flags)) for name, flags in said.items()):
        f1 = 2 * (flags & truth).sum() / (flags.sum() + truth.sum())
        print(f"skab-pump, {name}: F1 {f1:.3f}, false alarms {flags[~truth].mean():.1%}")


def femto(data):
    """Vibration only, with each bearing trained on its first snapshots."""
    channels, ranks, alarms = ("horizontal", "vertical"), {}, {}
    recordings = load_dataset([data / "femto-run-to-failure"], channels=channels).recordings
    aged = sorted(recordings, key=lambda one: (one.group, re.search(r"age(\d+)", one.name)[1]))
    for _, own in groupby(aged, lambda one: one.group):
        own = [replace(one, label="healthy") for one in own]
        for name, entrant in entrants(own[:FIT_SNAPSHOTS], channels=channels).items():
            scores = [entrant.scores(one.signals).mean() for one in own]
            later = scores[FIT_SNAPSHOTS:]
            ranks.setdefault(name, []).append(
                [spearmanr(range(len(x)), x)[0] for x in (later, scores)]
            )
            is_alarm = scores[-1] > 1
            if name == OURS:
                is_alarm = any(x.type == "alarm" for x in entrant.results(own[-1].signals))
            alarms[name] = alarms.get(name, 0) + is_alarm
    for name, own in ranks.items():
        later, whole = np.mean(own, axis=0)
        print(
            f"femto, {name}: rank correlation {later:.3f} after the training snapshots and "
            f"{whole:.3f} with them; {alarms[name]} of 9 alarm"
        )


def fan(data):
    recordings = load_dataset([data / "ceiling-fan"]).recordings
    main = [one for one in recordings if one.group == "main"]
    healthy = [one for one in main if "weight" not in one.label]
    weighted = [one for one in main if "weight" in one.label]
    deployed = [one for one in recordings if one.group == "deploy"]

    def flagged(entrant, takes):
        return np.mean([entrant.scores(one.signals).max() > 1 for one in takes])

    for name, entrant in entrants(healthy).items():
        before = flagged(entrant, deployed[TAUGHT_BURSTS:]), flagged(entrant, weighted)
        entrant = entrant.taught(deployed[:TAUGHT_BURSTS])
        after = flagged(entrant, deployed[TAUGHT_BURSTS:]), flagged(entrant, weighted)
        print(
            f"ceiling-fan, {name}: the new day {before[0]:.1%}, then {after[0]:.1%}; "
            f"the weighted fan {before[1]:.1%}, then {after[1]:.1%}"
        )


def gains(data):
    """A healthy fan, with its vibration about the mean multiplied."""
    recordings = load_dataset([data / "ceiling-fan" / "high"]).recordings
    for name, entrant in entrants([replace(x, label="high") for x in recordings[::2]]).items():
        medians = []
        for gain in GAINS:
            signals = (one.signals["accel"] for one in recordings[1::2])
            louder = (
                replace(x, values=x.values + (gain - 1) * (x.values - x.values.mean(0)))
                for x in signals
            )
            medians.append(np.median([entrant.scores({"accel": x}).mean() for x in louder]))
        print(f"gains {GAINS}, {name}: {', '.join(f'{score:.3g}' for score in medians)}")


def loads(data):
    """Each bearing as its own normal: how often unseen loads and other bearings are flagged."""
    recordings = load_dataset([data / "cwru-bearings"]).recordings
    shares = {}
    for label in sorted({one.label for one in recordings}):
        own = sorted((one for one in recordings if one.label == label), key=lambda one: one.group)
        others = [one for one in recordings if one.label != label]
        for name, entrant in entrants([own[0], own[2]]).items():
            parts = [own[1]], [own[3]], others
            flags = (
                np.concatenate([entrant.scores(x.signals) for x in part]) > 1 for part in parts
            )
            shares.setdefault(name, []).append([part.mean() for part in flags])
    for name, own in shares.items():
        between, beyond, other = np.mean(own, axis=0)
        print(
            f"cwru, {name}: a load between the two trained {between:.1%}, one beyond them "
            f"{beyond:.1%}, other bearings {other:.1%}"
        )


def main():
    parts = {part.__name__: part for part in (skab, femto, fan, gains, loads)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of recordings/")
    parser.add_argument("--sets", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.sets:
            parts[name](options.data / "recordings")


if __name__ == "__main__":
    main()
