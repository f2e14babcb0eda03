"""Finding the data, and printing a figure beside its target."""

import argparse
from pathlib import Path

import numpy as np

from export.datasets import load_dataset
from export.fitting.settings import Settings
from export.training.job import prepare


def data_folder(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="holds papers/ and recordings/")
    return parser.parse_args().data


def load_table(folder, name):
    return np.load(folder / "papers" / name / f"{name}.npz")


def load_images(folder, name):
    """The training and the test pair of (images in [0, 1], labels)."""
    table = load_table(folder, name)
    images, labels, is_test = table["X"].astype(np.float32) / 255, table["y"], table["split"] == 1
    return (images[~is_test], labels[~is_test]), (images[is_test], labels[is_test])


def load_job(folder, name, method, window=None):
    dataset = load_dataset([folder / "recordings" / name])
    return prepare(dataset, Settings(method, window=window))


def report(name, scores, target=None, note=""):
    """Print the mean of scores from 0 to 1, in per cent; True unless it misses its target."""
    percent = 100 * np.mean(scores)
    spread = f"± {100 * np.std(scores):.2f}" if np.size(scores) > 1 else ""
    met = target is None or round(percent, 6) >= target
    verdict = "" if target is None else f"target {target}: {'met' if met else 'MISSED'}"
    print(f"{name:<52}{percent:6.2f} {spread:<8} {verdict:<22}{note}".rstrip(), flush=True)
    return met
