import json
import subprocess
import sys

import numpy as np
import pytest

import fieldelm
from tests.support.exactness import assert_exact
from tests.support.models import model_bytes, saved_model, take
from tests.support.ridge import relative_error

BARE_RUNTIME = """
import json, sys
sys.modules.update(dict.fromkeys(["onnx", "sklearn", "scipy", "fieldelm", "edge"]))
import numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
scores = session.run(["scores"], dict(numpy.load(sys.argv[2])))[0]
print(json.dumps([session.get_modelmeta().custom_metadata_map["classes"], scores.tolist()]))
"""


def windows_of(label, seed=500, count=8):
    return {"accel": take(label, count, seed)["accel"].values.reshape(count, 100, 3)}


@pytest.fixture
def model(tmp_path):
    return fieldelm.load(saved_model(tmp_path))


def test_it_predicts_a_new_day(model):
    assert model.classes == ["idle", "running", "unbalanced"]
    for label in model.classes:
        assert model.predict(windows_of(label)).tolist() == [label] * 8
    assert model.predict({"accel": np.empty((0, 100, 3))}).tolist() == []


def test_it_learns_a_class_exactly_and_keeps_it_when_saved(model, tmp_path):
    shown = windows_of("bad_bearing")
    model.learn(shown, ["rattle"] * 8)
    assert model.predict(windows_of("bad_bearing", seed=501)).tolist().count("rattle") >= 6
    lessons = [("rattle", window) for window in shown["accel"]]
    assert_exact(model.classes, model.beta, model_bytes(), lessons)

    model.save(tmp_path / "taught.felm")
    loaded = fieldelm.load(tmp_path / "taught.felm")
    assert (loaded.id, loaded.classes) == (model.id, model.classes)
    assert relative_error(loaded.beta, model.beta) < 1e-9


def test_chunks_and_order_do_not_matter(model, tmp_path):
    windows = np.concatenate([windows_of(name)["accel"] for name in ("idle", "bad_bearing")])
    labels = np.repeat(["idle", "rattle"], 8)
    model.learn({"accel": windows}, labels)
    other = fieldelm.load(saved_model(tmp_path))
    for rows in np.array_split(np.random.default_rng(0).permutation(16), 5):
        other.learn({"accel": windows[rows]}, labels[rows])
    assert relative_error(other.beta, model.beta) < 1e-6


@pytest.mark.parametrize(
    ("windows", "labels", "cause"),
    [
        ({"gyro": np.ones((1, 100, 3))}, ["idle"], "shaped"),
        ({"accel": np.ones((1, 100, 2))}, ["idle"], r"must be \(n, 100, 3\)"),
        ({"accel": np.ones((100, 3))}, ["idle"], r"must be \(n, 100, 3\)"),
        ({"accel": np.full((1, 100, 3), np.nan)}, ["idle"], "NaN"),
        ({"accel": np.ones((2, 100, 3))}, ["idle"], "2 windows but 1 labels"),
        ({"accel": np.ones((2, 100, 3))}, ["new", ""], "cannot be a label"),
    ],
)
def test_bad_windows_change_nothing(model, windows, labels, cause):
    beta = model.beta.copy()
    with pytest.raises(fieldelm.FieldelmError, match=cause):
        model.learn(windows, labels)
    assert np.array_equal(model.beta, beta)
    assert not model.lessons


def test_a_taught_fused_model_scores_the_same_in_bare_onnxruntime(tmp_path):
    model = fieldelm.load(saved_model(tmp_path, sensors=("accel", "thermal")))
    signals = take("bad_bearing", 4, sensors=("accel", "thermal"))
    windows = {
        name: signals[name].values.reshape(4, *shape).astype(np.float32)
        for name, shape in model.window_shapes.items()
    }
    model.learn(windows, ["círculo"] * 4)
    (tmp_path / "m.onnx").write_bytes(fieldelm.to_onnx(model).SerializeToString())
    np.savez(tmp_path / "windows.npz", **windows)
    command = [sys.executable, "-c", BARE_RUNTIME, "m.onnx", "windows.npz"]
    classes, scores = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert json.loads(classes) == model.classes
    np.testing.assert_allclose(scores, model.scores(windows), atol=1e-4)
