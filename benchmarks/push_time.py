"""A push that carries 1,000 windows of lessons, and an undo, against retraining MiniRocket.

The model is trained on shoulder-watch. The running service, fed one of its takes, is taught 5 s
pieces of others. Times are from request to reply, checks and synced writes included. MiniRocket is
fitted, already compiled and on one thread, to the set's windows plus the lessons' windows.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from threadpoolctl import threadpool_limits

from benchmarks.service_load import peak_megabytes
from edge.model.archive import pack_model
from edge.model.lesson import pack_signals
from edge.protocol.lessons import Given, Push, Teach, Undo
from edge.recordings import Recording
from edge.signals.windows import cut
from export.datasets import Dataset, load_dataset
from export.fitting.settings import Settings
from export.training.trainer import train_model
from firmware_bridge.simulator import Player, Track, open_virtual_port
from tests.support.service import RunningService

SETTINGS = Settings(window=2, channels=("ax", "ay", "az"))
LESSON_S, LESSON_WINDOWS, REPEATS = 5, 1000, 3


def seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def pieces(dataset: Dataset) -> Iterator[Recording]:
    for start, take in itertools.product((0, LESSON_S), dataset.recordings):
        yield replace(
            take, signals={"accel": take.signals["accel"].between(start, start + LESSON_S)}
        )


def teach(service: RunningService, dataset: Dataset) -> dict[str, Recording]:
    lessons, windows = {}, 0
    for piece in pieces(dataset):
        if windows >= LESSON_WINDOWS:
            break
        reply = service.call(Teach(piece.label, Given(pack_signals(piece.signals))))
        lessons[reply["id"]], windows = piece, windows + reply["windows"]
    print(f"{len(lessons)} lessons, {windows:,} windows")
    return lessons


def retraining_seconds(dataset: Dataset, lessons: list[Recording], manifest) -> float:
    takes = [(take, manifest.contract.window.seconds) for take in dataset.recordings]
    takes += [(lesson, manifest.teaching.hop_s) for lesson in lessons]
    windows = [cut(take.signals, manifest.contract, hop).inputs["accel"] for take, hop in takes]
    labels = np.repeat([take.label for take, _ in takes], list(map(len, windows)))
    series = np.concatenate(windows).transpose(0, 2, 1)
    MiniRocketClassifier().fit(series[::50], labels[::50])
    return seconds(MiniRocketClassifier(random_state=0).fit, series, labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the public data sets' folder")
    folder = parser.parse_args().data / "recordings" / "shoulder-watch"
    dataset = load_dataset([folder], channels=SETTINGS.channels)
    files = [train_model(dataset, replace(SETTINGS, seed=n), score=False).file for n in (0, 1)]
    models, signal = list(map(pack_model, files)), dataset.recordings[0].signals["accel"]
    track = Track("accel", signal.layout, signal.times, signal.values)
    with (
        tempfile.TemporaryDirectory() as state,
        open_virtual_port() as port,
        Player({"accel": port}, [track], loop=True),
        RunningService(Path(state), [f"--sensor=accel={port.address},rate=50"]) as service,
    ):
        service.call(Push(models[0]))
        service.next_windows(1)
        lessons = teach(service, dataset)
        pushes = [seconds(service.call, Push(models[(n + 1) % 2])) for n in range(REPEATS)]
        undos = [seconds(service.call, Undo(each)) for each in list(lessons)[:REPEATS]]
        peak = peak_megabytes(service.process.pid)
    peer = retraining_seconds(dataset, list(lessons.values()), files[0].manifest)
    print(f"Retraining MiniRocket: {peer:.1f} s")
    for name, taken in (("Push", statistics.median(pushes)), ("Undo", statistics.median(undos))):
        print(f"{name}: {taken:.2f} s, {taken / peer:.3f} of that")
    print(f"The service's peak memory: {peak:.0f} MB")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
