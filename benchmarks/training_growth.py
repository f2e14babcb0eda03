"""Time and memory of training on shoulder-watch, and on ten noisy copies of it."""

import argparse
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.compare.tasks import Task
from edge.recordings import Recording
from export.datasets import Dataset
from export.training.trainer import train_model

NOISE_G = 0.01


def noisy_copy(recording: Recording, number: int, random: np.random.Generator) -> Recording:
    signal = recording.signals["accel"]
    noisy = replace(signal, values=random.normal(signal.values, NOISE_G))
    return replace(recording, signals={"accel": noisy}, group=f"{recording.group}-{number}")


def measure(task: Task, copies: int) -> tuple[int, float, float]:
    """Training windows, CPU seconds, and the peak MB allocated, which takes a second run."""
    random, originals = np.random.default_rng(0), task.corpus.recordings
    dataset = Dataset([noisy_copy(r, n, random) for n in range(copies) for r in originals], [], [])
    start = time.process_time()
    model = train_model(dataset, task.settings, score=False).model
    seconds = time.process_time() - start
    tracemalloc.start()
    train_model(dataset, task.settings, score=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return model.manifest.training["windows"], seconds, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of recordings/")
    task = Task.load(parser.parse_args().data, "shoulder-watch")
    with threadpool_limits(1):
        for copies in (1, 10):
            windows, seconds, peak_mb = measure(task, copies)
            print(f"{copies:2} x: {windows:6,} windows, {seconds:4.1f} s, peak {peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
