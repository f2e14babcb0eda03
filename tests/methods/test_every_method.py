"""Every --method, through a model file: it classifies, exports, and takes lessons exactly."""

import re
from functools import cache

import numpy as np
import onnxruntime
import pytest

import fieldelm
from edge.engine.engine import classify_recording
from edge.model.archive import pack_model, unpack_model
from edge.model.lesson import Lesson
from edge.recordings import Recording
from edge.signals.signal import Signal
from edge.signals.windows import cut
from export.datasets import Dataset
from export.demo.data import THERMAL, simulate
from export.fitting.settings import Settings
from export.methods.registry import METHOD_NAMES
from export.training.trainer import train_model
from tests.support.cli import fieldelm as command_line
from tests.support.flames import KINDS, simulated_clip
from tests.support.ridge import relative_error

VARIANTS = {
    "auto": {"hidden": "128"},
    "oselm": {"hidden": "128"},
    "mslrf": {"stride": "4"},
    "mslrf concatenated": {"fusion": "concatenate", "stride": "6"},
    "mkeln": {"landmarks": "40"},
    "fuzzy": {},
    "fuzzy single": {"variant": "single"},
    "iirvfl": {"nodes": "10"},
    "iirvfl i": {"nodes": "10", "variant": "i"},
    "flame": {},
}
MOTOR = ("idle", "unbalanced", "bad_bearing")
every_method = pytest.mark.parametrize("name", dict.fromkeys([*METHOD_NAMES, *VARIANTS]))


def labels_for(name):
    """Two to train on, and one to teach."""
    return KINDS if name == "flame" else MOTOR


def signals_of(label, seed):
    if label in MOTOR:
        return simulate(label, 3.0, seed)
    clip = simulated_clip(label, 40, np.random.default_rng(seed))
    return {"thermal": Signal(THERMAL, np.arange(40) / 8, clip.reshape(40, -1))}


@cache
def model_bytes(name):
    recordings = [
        Recording(signals_of(label, day), label, label, f"day{day}")
        for label in labels_for(name)[:2]
        for day in range(4)
    ]
    settings = Settings(name.split()[0], VARIANTS[name], window=1.0, hop=0.5)
    return pack_model(train_model(Dataset(recordings, [], []), settings, score=False).file)


def lessons_for(name):
    return [Lesson.of(label, signals_of(label, 50)) for label in reversed(labels_for(name))]


@every_method
def test_the_stream_and_the_exported_graph_agree_on_what_was_trained_and_taught(name):
    model = fieldelm.Model(unpack_model(model_bytes(name)).with_lessons(lessons_for(name)))
    session = onnxruntime.InferenceSession(fieldelm.to_onnx(model).SerializeToString())
    for label in labels_for(name):
        signals = signals_of(label, 50)
        lines = classify_recording(model.learner.snapshot(), signals)
        windows = [line.as_dict() for line in lines if line.type == "window"]
        [scores] = session.run(["scores"], dict(cut(signals, model.manifest.contract).inputs))
        np.testing.assert_allclose(scores, [[*w["scores"].values()] for w in windows], atol=1e-3)
        assert np.mean([window["label"] == label for window in windows]) > 0.8


@every_method
def test_online_equals_batch(name):
    file = unpack_model(model_bytes(name))
    learner, host = fieldelm.Model(file).learner, file.statistics()
    gram, targets = np.triu(host.a) + np.triu(host.a, 1).T, np.pad(host.b, [(0, 0), (0, 1)])
    for lesson in lessons_for(name):
        rows = learner.features.rows_of(lesson)
        learner.learn(rows)
        [(hidden, _)] = rows.parts()
        hidden, (pairs, singles) = hidden.astype(float), view_factors(file.manifest)
        gram += pairs * (hidden.T @ (hidden * rows.weights[:, None]))
        targets[:, learner.classes.index(lesson.label)] += singles * (rows.weights @ hidden)
    assert relative_error(learner.beta, np.linalg.solve(gram, targets)) < 1e-6


def view_factors(manifest):
    """What cooperation between views multiplies H'WH and H'WT by."""
    if not manifest.mixing:
        return 1, 1
    scales = np.repeat(manifest.mixing.row_scales, manifest.mixing.sizes, axis=1)
    return scales.T @ scales, scales.T @ manifest.mixing.target_scales


def test_inspect_prints_the_fuzzy_views_and_rules_in_words(tmp_path):
    (tmp_path / "m.felm").write_bytes(model_bytes("fuzzy"))
    text = command_line("inspect", tmp_path / "m.felm").stdout
    assert all(f"{view}: 0." in text for view in ("accel", "thermal"))
    assert text.count(", then ") == 3 * 49
    assert re.search(r"if .*\bax\b.* is (very )?(low|medium|high)", text)
