"""Alarms on public machine recordings, with default settings, beside four peers.

Three peers see each window's spectral features, standardised, and get the same share of training
windows over their limit as ours aims for. The fourth is a limit on the RMS, three standard
deviations above its mean. The peers' scores become alarms by fieldelm's own debouncing.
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
from edge.engine.alarms import Evidence, FaultDetector
from edge.engine.engine import classify_recording
from edge.model.lesson import Lesson
from edge.model.limits import FALSE_SHARE
from edge.recordings import Recording, read_recording
from edge.signals.signal import Signal, concatenated
from edge.signals.windows import Cutter, cut
from export.datasets import Dataset, load_dataset
from export.fitting.settings import Settings
from export.training.trainer import train_model
from firmware_bridge.layout import Layout

FIT_ROWS, FIT_SNAPSHOTS, TAUGHT_BURSTS = 400, 8, 30
GAINS = (1, 1.5, 2, 3, 10, 30)
OURS, RMS = "fieldelm", "RMS limit"
PEERS = ("k-means", "Gaussian mixture", "isolation forest", RMS)
SPEEDS = ("low", "med", "high")


class Ours:
    def __init__(self, recordings, **settings):
        self.recordings = list(recordings)
        self.model = train_model(
            Dataset(self.recordings, [], []), Settings(**settings), score=False
        ).model
        self.contract = self.model.manifest.contract

    def results(self, signals, stream=False):
        stream = stream or self.contract.window.kind != "take"
        return list(classify_recording(self.model.learner.snapshot(), signals, stream))

    def scores(self, signals):
        return np.array([x.anomaly or 0 for x in self.results(signals) if x.type == "window"])

    def alarms(self, signals):
        """When each alarm was told, when it became a danger if it did, and when it ended."""
        found = []
        for line in self.results(signals, stream=True):
            if line.type == "alarm":
                found += [[line.time, None, None]] if line.phase == "start" else []
                if line.level == "danger" and found[-1][1] is None:
                    found[-1][1] = line.time
                found[-1][2] = line.time
        return found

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
            RMS: StandardScaler(),
        }[name].fit(self.scaler.transform(rows))
        usual = self._distances(rows)
        self.least, self.limit = usual.min(), np.quantile(usual, 1 - FALSE_SHARE)
        if name == RMS:
            self.limit = usual.mean() + 3 * usual.std()

    def _features(self, signals, stream=False):
        windows = cut(signals, self.ours.contract, stream=stream, check=False).inputs["accel"]
        if self.name == RMS:
            return np.sqrt(windows.var(axis=1).sum(axis=1, keepdims=True)).astype(float)
        return spectral_features(windows).astype(float)

    def _distances(self, rows):
        rows = self.scaler.transform(rows)
        if self.name == "k-means":
            return self.model.transform(rows).min(axis=1)
        return rows[:, 0] if self.name == RMS else -self.model.score_samples(rows)

    def scores(self, signals, stream=False):
        distances = self._distances(self._features(signals, stream))
        return (distances - self.least) / (self.limit - self.least + 1e-12)

    def alarms(self, signals):
        contract = self.ours.contract
        detector, found, stood = FaultDetector(contract.window), [], False
        places = Cutter.of(signals, contract).places(stream=True)
        for place, score in zip(places, self.scores(signals, stream=True), strict=True):
            detector.feed(Evidence(place.start, place.end, score, str))
            found += [[place.end, None, None]] if detector.finding and not stood else []
            if stood := detector.finding is not None:
                found[-1][2] = place.end
        return found

    def taught(self, recordings):
        return Peer(self.name, self.ours, recordings)


def entrants(recordings, **settings):
    ours = Ours(recordings, **settings)
    return {OURS: ours} | {name: Peer(name, ours) for name in PEERS}


def snapshots(path, columns=slice(None)):
    """The table of a machines/ file, and each of its recordings' signals."""
    table = dict(np.load(path))
    layout = Layout(tuple(table["channels"][columns].tolist()))
    parts = np.split(table["x"][:, columns] * table["scale"], table["start"][1:-1])
    return table, [Signal(layout, np.arange(len(x)) / table["rate"], x) for x in parts]


def healthy(signals):
    return [Recording({"accel": x}, f"take{i}", "healthy", "day") for i, x in enumerate(signals)]


def ims(data):
    """Each bearing is trained on day 1, and the rest is one stream, with its true times."""
    for bearing in range(4):
        table, signals = snapshots(data / "machines/ims-bearings.npz", [bearing])
        first = np.count_nonzero(table["session"] == table["session"][0])
        ends_s = -3600 * table["hours_left"]
        timed = [replace(x, times=x.times + at) for x, at in zip(signals, ends_s, strict=True)]
        well_until = ends_s[table["state"] == "healthy"][-1] + 1
        for name, entrant in entrants(healthy(signals[:first])).items():
            alarms = entrant.alarms({"accel": concatenated(timed[first:])})
            false = sum(told <= well_until for told, _, _ in alarms)
            warned = next((-told / 3600 for told, _, _ in alarms if told > well_until), np.nan)
            danger = next((-at / 3600 for _, at, _ in alarms if at), np.nan)
            print(
                f"ims bearing {bearing + 1}, {name}: {len(alarms)} alarms, {false} while healthy; "
                f"the first true one {warned:.1f} h before the end, and danger {danger:.1f} h"
            )


def fan(data):
    """Trained on the first half of each healthy session, with its bursts joined end to end.

    The ramps, bangs and passing faults are simulated, on top of the second halves.
    """
    bursts = {}
    for one in load_dataset([data / "recordings/ceiling-fan"]).recordings:
        if one.group == "main":
            bursts.setdefault(one.label, []).append(one.signals["accel"])
    layout, rate = bursts["off"][0].layout, round(bursts["off"][0].rate_hz)
    whole = {label: np.concatenate([x.values for x in own]) for label, own in bursts.items()}
    halves = {x: np.split(whole[x], [len(bursts[x]) // 2 * rate]) for x in ("off", *SPEEDS)}

    def signal(values):
        return Signal(layout, np.arange(len(values)) / rate, values)

    def later(label):
        return np.resize(halves[label][1], (len(times), 3))

    times = np.arange(600 * rate)[:, None] / rate
    running = np.interp(times % 60, [10, 20, 40, 50], [0, 1, 1, 0])
    med = later("med")
    streams = {f"healthy {label}": later(label) for label in halves}
    streams |= {f"weighted {speed}": whole[f"{speed}_weight"] for speed in SPEEDS}
    for speed in SPEEDS:
        streams[f"starts to {speed}"] = running * later(speed) + (1 - running) * later("off")
    streams["a 3 g bang every 10 s"] = med + (times % 10 == 5) * [0, 0, 3]
    streams["3 times as strong, 5 s in 30"] = med + 2 * (times % 30 > 25) * (med - med.mean(0))
    for name, entrant in entrants(healthy(signal(first) for first, _ in halves.values())).items():
        for what, values in streams.items():
            alarms = entrant.alarms({"accel": signal(values)})
            share = sum(end - told for told, _, end in alarms) * rate / len(values)
            print(f"ceiling-fan, {name}, {what}: {len(alarms)} alarms, {share:.0%} of the time")


def motor(data):
    """Trained on one load at five speeds. Each other recording is played over and over for 20 s."""
    table, signals = snapshots(data / "machines/adi-motor-rig.npz")
    is_well = table["state"] == "healthy"
    for load in np.unique(table["session"]):
        is_own = table["session"] == load
        ours = Ours(healthy(signals[row] for row in np.flatnonzero(is_well & is_own)))
        for what, chosen in (("the other load", is_well & ~is_own), ("faults", ~is_well & is_own)):
            found = [ours.alarms({"accel": repeated(signals[x])}) for x in np.flatnonzero(chosen)]
            dangers = sum(any(alarm[1] for alarm in own) for own in found)
            print(
                f"adi-motor-rig, trained on {load}, {what}: {sum(map(bool, found))} of "
                f"{len(found)} alarm, and {dangers} are a danger"
            )


def repeated(signal, seconds=20):
    """A recording again and again, with a gap in place of each join."""
    step = signal.seconds + 0.2
    return concatenated(
        [replace(signal, times=signal.times + x) for x in np.arange(0, seconds, step)]
    )


def skab(data):
    """Fit on each run's first 400 rows, and judge each later row by the latest window."""
    truth, said = [], {}
    for path in sorted((data / "recordings/skab-pump").glob("*.csv")):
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
    recordings = load_dataset(
        [data / "recordings/femto-run-to-failure"], channels=channels
    ).recordings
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


def days(data):
    """Single bursts of the fan: a new day and the weighted blade, before and after lessons."""
    recordings = load_dataset([data / "recordings/ceiling-fan"]).recordings
    main = [one for one in recordings if one.group == "main"]
    sound = [one for one in main if "weight" not in one.label]
    weighted = [one for one in main if "weight" in one.label]
    deployed = [one for one in recordings if one.group == "deploy"]

    def flagged(entrant, takes):
        return np.mean([entrant.scores(one.signals).max() > 1 for one in takes])

    for name, entrant in entrants(sound).items():
        before = flagged(entrant, deployed[TAUGHT_BURSTS:]), flagged(entrant, weighted)
        entrant = entrant.taught(deployed[:TAUGHT_BURSTS])
        after = flagged(entrant, deployed[TAUGHT_BURSTS:]), flagged(entrant, weighted)
        print(
            f"ceiling-fan, {name}: the new day {before[0]:.1%}, then {after[0]:.1%}; "
            f"the weighted fan {before[1]:.1%}, then {after[1]:.1%}"
        )


def gains(data):
    """A healthy fan, with its vibration about the mean multiplied."""
    recordings = load_dataset([data / "recordings/ceiling-fan/high"]).recordings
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
    recordings = load_dataset([data / "recordings/cwru-bearings"]).recordings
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
    parts = {part.__name__: part for part in (ims, fan, days, motor, skab, femto, gains, loads)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds recordings/ and machines/")
    parser.add_argument("--sets", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.sets:
            parts[name](options.data)


if __name__ == "__main__":
    main()
