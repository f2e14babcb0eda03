"""Events on continuous public recordings, trained with ``--background idle`` and nothing else."""

import argparse
import time
from pathlib import Path

from export.datasets import Dataset, load_dataset
from export.fitting.settings import Settings
from export.scoring.stretches import stretches_of
from export.training.held_out import evaluate_model
from export.training.trainer import train_model

TRAINING_SHARE = 0.65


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of recordings/")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", nargs="+", default=["gestures", "falls"])
    options = parser.parse_args()
    for name in options.sets:
        training, test = {"gestures": gestures, "falls": falls}[name](options.data / "recordings")
        for seed in range(options.seeds):
            started, settings = time.perf_counter(), Settings(seed=seed, background=("idle",))
            model = train_model(Dataset(training, [], []), settings, score=False).model
            seconds = time.perf_counter() - started
            found = evaluate_model(model, Dataset(test, [], []), replay=True).stream
            print(
                f"{name}, seed {seed}: F1 {found['f1']:.3f}, {found['found']} of "
                f"{found['recordings']} found, {found['false_events']} false "
                f"({found['false_events_per_hour']:.1f} an hour), delay {found['delay_s']:.2f} s; "
                f"window {model.manifest.contract.window.seconds:g} s, trained in {seconds:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
