"""Whatever the channels hold, training gives a model that works, or a clear refusal."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import fieldelm
from edge.recordings import Recording
from edge.signals.signal import Signal
from export.datasets import Dataset
from export.fitting.settings import Settings
from export.methods.registry import METHOD_NAMES
from export.training.trainer import train_model
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import Layout
from tests.support.tones import RATE_HZ, tone

TIMES = np.arange(96) / 32
# From a channel that tells the classes apart, and a number that differs between takes
ODD = {
    "zero": lambda sound, level: 0 * sound,
    "constant": lambda sound, level: 0 * sound + 21.7,
    "constant in each take": lambda sound, level: 0 * sound + 60 + 40 * level,
    "duplicated": lambda sound, level: sound,
    "collinear": lambda sound, level: 5 - 3 * sound,
    "huge": lambda sound, level: 1e11 * sound,
    "far from zero": lambda sound, level: 1e9 + sound,
    "tiny": lambda sound, level: 1e-25 * sound,
    "too tiny for 32 bits": lambda sound, level: 1e-42 * sound,
    "one spike": lambda sound, level: 1e7 * (level > 0.9) * (TIMES == 1),
}
SMALL = {
    "auto": {"hidden": "64"},
    "oselm": {"hidden": "64"},
    "mkeln": {"landmarks": "32"},
    "fuzzy": {"rules": "4"},
    "iirvfl": {"nodes": "10"},
}
KINDS = st.lists(st.sampled_from(sorted(ODD)), min_size=1, max_size=3)


def recordings(kinds, names, with_sound=True):
    random = np.random.default_rng(0)
    for (label, pitch), day in ((c, d) for c in [("low", 2), ("high", 9)] for d in range(4)):
        sound = np.sin(2 * np.pi * pitch * TIMES) + random.normal(0, 0.1, len(TIMES))
        columns = [ODD[kind](sound, random.uniform()) for kind in kinds]
        values = np.column_stack([*columns, sound] if with_sound else columns)
        signal = Signal(Layout(tuple(names[: values.shape[1]])), TIMES, values)
        yield Recording({"accel": signal}, f"{label}/{day}", label, str(day))


def trained(data, method, options):
    chosen = Settings(method, options, window=1.0)
    model = train_model(Dataset(list(data), [], []), chosen, score=False).model
    assert np.isfinite(model.beta).all()
    return model


@settings(max_examples=8)
@given(KINDS, st.booleans())
@example(["constant in each take", "duplicated"], False)
@example(["too tiny for 32 bits", "one spike", "huge"], True)
def test_odd_channels_do_not_hide_a_sound_one(kinds, steady):
    data = list(recordings(kinds, "pqrs"))
    model = trained(data, "auto", {"hidden": "64", "steady": str(steady)})
    windows = np.array([one.signals["accel"].values[40:72] for one in data])
    assert model.predict({"accel": windows}).tolist() == [one.label for one in data]


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in METHOD_NAMES if name != "flame"])
@settings(max_examples=8)
@given(KINDS, st.sampled_from(["pqrs", ("ax", "ay", "az", "t")]), st.booleans())
def test_every_method_hears_the_sound_channel_or_refuses(method, kinds, names, with_sound):
    data = list(recordings(kinds, names, with_sound))
    try:
        model = trained(data, method, SMALL.get(method, {}))
    except FieldelmError as error:
        assert method != "auto", error
        assert "Use " in str(error) or "subtract" in str(error) or "Check" in str(error)
        return
    windows = {"accel": np.array([one.signals["accel"].values[32:64] for one in data])}
    assert np.isfinite(model.scores(windows)).all()
    if with_sound:
        assert model.predict(windows).tolist() == [one.label for one in data]


@pytest.mark.filterwarnings("ignore:The limit rests on")
def test_one_class_gives_features_that_tell_later_classes_apart():
    def windows(label, *groups):
        samples = np.concatenate([tone(label, group)["accel"].values for group in groups])
        return {"accel": samples.reshape(-1, RATE_HZ, 3)}

    groups, settings = ("ann", "bo", "cy"), {"rate": RATE_HZ, "window": 1.0, "score": False}
    takes = [tone("fast", group)["accel"].values for group in groups]
    model = fieldelm.train(takes, ["fast"] * 3, groups=groups, options={"hidden": 256}, **settings)
    for label in ("mid", "slow"):
        model.learn(windows(label, "ann"), [label] * 6)
    right = [model.predict(windows(label, *groups)) == label for label in model.classes]
    assert np.mean(right) > 0.95
