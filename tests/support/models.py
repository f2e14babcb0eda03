"""Small real models, trained on the demo's simulated motor."""

from dataclasses import replace
from functools import cache

from edge.model.archive import pack_model
from edge.recordings import Recording, write_recording
from export.datasets import Dataset
from export.demo.data import simulate, training_recordings
from export.fitting.settings import Settings
from export.training.trainer import train_model


def only(signals, sensors):
    return {name: signals[name] for name in sensors}


def take(label, seconds=4.0, seed=500, sensors=("accel",)):
    """Signals from a day that no model was trained on."""
    return only(simulate(label, seconds, seed), sensors)


def saved_take(folder, label, seconds=4.0, seed=500, sensors=("accel",)):
    recording = Recording(take(label, seconds, seed, sensors), label, label, "field")
    return write_recording(folder, recording, f"take{seed}")[0]


@cache
def training_data(sensors=("accel",)):
    recordings = training_recordings(days=3, takes=2, seconds=4.0)
    return [replace(each, signals=only(each.signals, sensors)) for each in recordings]


@cache
def model_file(sensors=("accel",), seed=0, window=1.0, hidden=96):
    settings = Settings(window=window, seed=seed, options={"hidden": str(hidden)})
    return train_model(Dataset(training_data(sensors), [], []), settings, score=False).file


def model_bytes(**options):
    return pack_model(model_file(**options))


def saved_model(folder, **options):
    path = folder / f"{model_file(**options).id}.felm"
    path.write_bytes(model_bytes(**options))
    return path
