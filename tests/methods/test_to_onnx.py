import json

import numpy as np
import onnx
import onnxruntime
import pytest
import skl2onnx
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from export.graphs.parity import ParityError, check_parity
from export.graphs.readout import with_readout
from fieldelm import EmpiricalKernelMap, FieldelmError, OSELMClassifier, RandomHiddenLayer, to_onnx

ROWS, NUMBERS = load_wine(return_X_y=True)
NAMES = np.array(["wave", "10", "círculo"])[NUMBERS]


def run(graph, output, rows=ROWS):
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return session.run([output], {"X": rows.astype(np.float32)})[0]


def pipeline():
    return make_pipeline(StandardScaler(), PCA(8), OSELMClassifier(64, random_state=0))


def test_a_pipeline_gives_plain_scores_with_its_classes_in_the_metadata():
    model = pipeline().fit(ROWS, NAMES)
    graph = to_onnx(model, ROWS)
    np.testing.assert_allclose(run(graph, "scores"), model.decision_function(ROWS), atol=1e-4)
    assert {entry.key: json.loads(entry.value) for entry in graph.metadata_props} == {
        "classes": ["10", "círculo", "wave"]
    }
    assert {node.domain for node in graph.graph.node} == {""}
    assert graph == to_onnx(pipeline().fit(ROWS, NAMES), ROWS[:1])


def test_skl2onnx_converts_a_pipeline_with_text_labels():
    model = pipeline().fit(ROWS, NAMES)
    graph = skl2onnx.to_onnx(model, ROWS[:1].astype(np.float32))
    assert run(graph, "label").tolist() == model.predict(ROWS).tolist()


def test_an_export_after_partial_fit_has_the_new_class():
    model = pipeline().fit(ROWS[NUMBERS < 2], NAMES[NUMBERS < 2])
    assert run(to_onnx(model, ROWS), "scores").shape == (178, 2)
    model[-1].partial_fit(model[:-1].transform(ROWS), NAMES, classes=NAMES)
    assert (model.classes_[run(to_onnx(model, ROWS), "scores").argmax(1)] == NAMES).mean() > 0.95


def test_a_search_exports_its_best_model():
    search = GridSearchCV(pipeline(), {"oselmclassifier__C": [1e-4, 1]}, cv=2).fit(ROWS, NAMES)
    assert to_onnx(search, ROWS) == to_onnx(search.best_estimator_, ROWS)


def test_transformers_export_alone_and_in_a_union():
    union = make_union(RandomHiddenLayer(5, random_state=0), EmpiricalKernelMap(9, random_state=0))
    for model in (make_pipeline(StandardScaler(), union), EmpiricalKernelMap(5, random_state=0)):
        expected = model.fit_transform(ROWS)
        np.testing.assert_allclose(run(to_onnx(model, ROWS), "hidden"), expected, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("last", [LogisticRegression, RidgeClassifier])
def test_our_transformers_export_before_other_classifiers(last, classes):
    model = make_pipeline(StandardScaler(), RandomHiddenLayer(20, random_state=0), last())
    graph = to_onnx(model.fit(ROWS, NUMBERS % classes), ROWS)
    assert run(graph, "label").tolist() == model.predict(ROWS).tolist()
    assert "ZipMap" not in {node.op_type for node in graph.graph.node}


def test_a_model_that_float32_cannot_hold_is_refused():
    rows = 300 + np.random.default_rng(0).normal(0, 0.001, (200, 3))
    model = make_pipeline(StandardScaler(), OSELMClassifier(100, C=1e10, random_state=0))
    with pytest.raises(ParityError, match=r"differ from Python's by .* float32"):
        to_onnx(model.fit(rows, np.arange(200) % 2), rows)


def test_nan_never_passes_the_parity_check():
    graph = to_onnx(pipeline().fit(ROWS, NAMES), ROWS).SerializeToString()
    with pytest.raises(ParityError):
        check_parity(graph, {"X": np.full((1, 13), np.nan, np.float32)}, np.zeros((1, 3)))


def test_a_readout_replaces_the_one_before():
    graph = to_onnx(pipeline().fit(ROWS, NAMES), ROWS)
    beta = np.arange(128.0).reshape(64, 2)
    replaced = onnx.load_from_string(with_readout(graph.SerializeToString(), beta, ["b", "a"]))
    onnx.checker.check_model(replaced, full_check=True)
    np.testing.assert_allclose(run(replaced, "scores"), run(graph, "hidden") @ beta, rtol=1e-5)
    assert len(replaced.graph.initializer) == len(graph.graph.initializer)
    assert [entry.value for entry in replaced.metadata_props] == ['["b", "a"]']


def test_what_cannot_be_exported_gets_a_reason():
    with pytest.raises(NotFittedError):
        to_onnx(OSELMClassifier(), ROWS)
    with pytest.raises(FieldelmError, match=r"to_onnx\(model, X\)"):
        to_onnx(pipeline().fit(ROWS, NAMES))
    custom = make_pipeline(FunctionTransformer(np.log), OSELMClassifier(8)).fit(ROWS, NAMES)
    with pytest.raises(FieldelmError, match=r"cannot convert a step: .*FunctionTransformer"):
        to_onnx(custom, ROWS)
