"""The promises that hold for every classifier: it learns, exports, and learns online exactly."""

import json
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
import skl2onnx
from sklearn.base import clone
from sklearn.datasets import load_digits

import fieldelm
from edge.model.screening import screen_graph
from tests.support.flames import simulated_clips
from tests.support.ridge import batch_ridge, relative_error

HALVES = [("image", (4, 8)), ("image", (4, 8))]
MIXED = [("motion", (16, 2)), ("frames", (2, 4, 4))]
CLASSIFIERS = {
    **{
        f"oselm {activation}": fieldelm.OSELMClassifier(100, activation=activation)
        for activation in ("sigmoid", "tanh", "relu", "sine")
    },
    "oselm primal": fieldelm.OSELMClassifier(400, solver="primal", standardize=True),
    "elm-lrf": fieldelm.MSLRFClassifier((4,), n_maps=20, pool=1),
    "mslrf colour": fieldelm.MSLRFClassifier((2, 3), modalities=[("image", (4, 8, 2))]),
    "mslrf hybrid": fieldelm.MSLRFClassifier(n_maps=4, stride=1, modalities=HALVES),
    "mslrf concatenated": fieldelm.MSLRFClassifier(
        n_maps=6, modalities=MIXED, fusion="concatenate"
    ),
    "mkeln": fieldelm.MKELNClassifier(4, 2, pool=1, n_landmarks=80),
    "mkeln fused": fieldelm.MKELNClassifier(4, 0, stride=1, n_landmarks=80, modalities=MIXED),
    "rr-el-fs": fieldelm.FuzzyClassifier(n_factors=0),
    "cvh": fieldelm.FuzzyClassifier(views=np.arange(64) // 32),
    "cvh product": fieldelm.FuzzyClassifier(views=np.arange(64) // 8, geometric=False),
    **{name: fieldelm.IIRVFLClassifier(10, variant=name, C=1) for name in ("ii", "ei", "i")},
    "flame": fieldelm.FlameClassifier(),
}
every_classifier = pytest.mark.parametrize("name", CLASSIFIERS)


@cache
def data_for(is_flame):
    """Training examples and labels, then held-out ones."""
    rows, labels = simulated_clips(90) if is_flame else load_digits(n_class=4, return_X_y=True)
    rows, labels = (rows if is_flame else rows / 16)[:300], labels[:300]
    held = np.arange(len(rows)) >= 2 * len(rows) // 3
    return rows[~held], labels[~held], rows[held], labels[held]


def fresh(name):
    return clone(CLASSIFIERS[name]).set_params(random_state=0), *data_for(name == "flame")


@every_classifier
def test_the_exported_graph_gives_the_same_accurate_scores(name):
    model, rows, labels, test_rows, test_labels = fresh(name)
    graph = fieldelm.to_onnx(model.fit(rows, labels), rows)
    onnx.checker.check_model(graph, full_check=True)
    screen_graph(graph.SerializeToString())
    assert graph.ir_version == 8
    assert [(opset.domain, opset.version) for opset in graph.opset_import] == [("", 17)]

    session = onnxruntime.InferenceSession(graph.SerializeToString())
    assert [output.name for output in session.get_outputs()] == ["scores", "hidden"]
    scores, _ = session.run(None, {"X": model.graph_input(test_rows).astype(np.float32)})
    np.testing.assert_allclose(scores, model.scores(test_rows), atol=1e-3)
    classes = np.array(json.loads(session.get_modelmeta().custom_metadata_map["classes"]))
    assert (classes[scores.argmax(axis=1)] == test_labels).mean() > 0.8


@every_classifier
def test_skl2onnx_converts_it_at_its_own_default_opset(name):
    model, rows, labels, test_rows, _ = fresh(name)
    inputs = model.fit(rows[:60], labels[:60] + 10).graph_input(test_rows)
    session = onnxruntime.InferenceSession(skl2onnx.to_onnx(model, inputs[:1]).SerializeToString())
    assert (session.run(["label"], {"X": inputs})[0] == model.predict(test_rows)).mean() > 0.98


@every_classifier
def test_online_equals_batch_with_weights_and_a_new_class(name):
    model, rows, labels, *_ = fresh(name)
    random = np.random.default_rng(0)
    weights = random.uniform(0, 5, len(rows))
    first = np.flatnonzero(labels != 0)[:30]  # the new class sorts before the old ones
    rest = random.permutation(np.setdiff1d(np.arange(len(rows)), first))
    model.fit(rows[first], labels[first], sample_weight=weights[first])
    for chunk in np.split(rest, [1, 2, 9]):
        model.partial_fit(rows[chunk], labels[chunk], [0], sample_weight=weights[chunk])

    if model.mixing_:
        expected = cooperative_solution(model, rows, labels, weights)
    else:
        expected = batch_ridge(model.hidden(rows), labels, weights, labels.max() + 1, 1 / model.C)
    assert relative_error(model.beta_, expected) < 1e-6


def cooperative_solution(model, rows, labels, weights):
    """Minimises the multi-view objective by stacking its terms, without the readout's mixing."""
    shares = np.array(list(model.view_weights_.values()))
    view = np.repeat(np.arange(len(shares)), model.n_rules)
    roots = np.sqrt(weights)[:, None]
    firing, targets = roots * model.hidden(rows) / shares[view], roots * np.eye(4)[labels]
    terms = [
        (np.sqrt(w) * firing * (view == k), np.sqrt(w) * targets) for k, w in enumerate(shares)
    ]
    pull = np.sqrt(model.agreement / (len(shares) - 1))
    for k, j in zip(*np.triu_indices(len(shares), 1), strict=True):
        terms.append((pull * firing * (1.0 * (view == k) - (view == j)), 0 * targets))
    terms.append((np.eye(len(view)) / np.sqrt(model.C), np.zeros((len(view), 4))))
    return np.linalg.lstsq(*map(np.vstack, zip(*terms, strict=True)), rcond=None)[0]
