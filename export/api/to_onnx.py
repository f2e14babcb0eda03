"""``fieldelm.to_onnx``."""

import warnings
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import check_is_fitted

from edge.api.model import Model
from edge.arrays import Floats32
from edge.model.manifest import Manifest
from export.estimators.classifier import ReadoutClassifier
from export.graphs.anomaly import with_anomaly
from export.graphs.features import convert
from export.graphs.parity import check_parity
from export.graphs.readout import HIDDEN, SCORES, with_readout
from firmware_bridge.errors import FieldelmError

INPUT = "X"
PARITY_ROWS = 256


def to_onnx(model: Any, X: ArrayLike | None = None) -> onnx.ModelProto:
    """Export a loaded model, a fitted estimator or a Pipeline, and check that the answers match.

    A loaded model keeps its inputs, one per sensor, and gets its current beta, classes and
    ``anomaly`` score, and metadata that says how to feed it. An estimator needs example rows
    ``X``, on which it is checked, and gets one float32 input, ``X``.

    A fieldelm classifier's outputs are ``scores`` and ``hidden``, with the classes as JSON in the
    metadata. A transformer gives ``hidden``; any other classifier, ``label`` and ``scores``.
    """
    if isinstance(model, Model):
        return onnx.load_from_string(_from_model(model))
    check_is_fitted(model)
    if X is None:
        raise FieldelmError("Give example rows to check the export on, as in to_onnx(model, X).")
    rows = np.asarray(X)[:: max(1, len(np.asarray(X)) // PARITY_ROWS)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return onnx.load_from_string(_from_estimator(model, rows))


def _from_model(model: Model) -> bytes:
    file = model.file
    graph = with_readout(file.graph, model.beta, model.classes, _how_to_feed(model.manifest))
    inputs = file.known_inputs
    check_parity(graph, inputs, model.learner.graph.hidden(inputs) @ model.beta)
    if normal := model.learner.snapshot().normal:
        graph = with_anomaly(graph, normal)
    return graph


def _how_to_feed(manifest: Manifest) -> dict[str, object]:
    """The metadata that a program needs to use the graph without fieldelm."""
    window = manifest.contract.window
    inputs = {
        spec.name: {
            "shape": spec.input_shape,
            "channels": None if spec.shape else spec.channels,
            "units": [spec.unit] if spec.shape else list(map(spec.layout.unit_of, spec.channels)),
            "rate_hz": None if window.kind == "still" else spec.samples / window.seconds,
            "holds": "samples" if spec.flame_contrast is None else "flame features",
        }
        for spec in manifest.contract.sensors
    }
    return {
        "inputs": inputs,
        "window": {"kind": window.kind, "seconds": window.seconds, "hop_s": window.hop_s},
        "calibration": {"sharpness": manifest.calibration.sharpness},
    }


def _from_estimator(model: Any, rows: Any) -> bytes:
    *earlier, last = _steps(model)
    if not isinstance(last, ReadoutClassifier):
        return _from_other(model, rows)
    expected = last.scores(make_pipeline(*earlier).transform(rows) if earlier else rows)
    inputs = (rows if earlier else last.graph_input(rows.astype(float))).astype(np.float32)
    features = _convert(make_pipeline(*earlier, last.features_), inputs, [HIDDEN])
    graph = with_readout(features, last.beta_, last.classes_.tolist())
    check_parity(graph, {INPUT: inputs}, expected)
    return graph


def _from_other(model: Any, rows: Any) -> bytes:
    inputs = rows.astype(np.float32)
    if not is_classifier(model):
        graph = _convert(model, inputs, [HIDDEN])
        check_parity(graph, {INPUT: inputs}, model.transform(rows), HIDDEN)
        return graph
    raw = not hasattr(model, "predict_proba")
    options = {"zipmap": False} | ({"raw_scores": True} if raw else {})
    graph = _convert(model, inputs, ["label", SCORES], options={id(_steps(model)[-1]): options})
    scores = model.decision_function(rows) if raw else model.predict_proba(rows)
    check_parity(graph, {INPUT: inputs}, scores if scores.ndim == 2 else np.c_[-scores, scores])
    return graph


def _steps(model: Any) -> list[Any]:
    """The estimators that rows pass through, with pipelines and searches opened up."""
    if isinstance(model, Pipeline):
        steps = (step for _, step in model.steps if step not in (None, "passthrough"))
        return [inner for step in steps for inner in _steps(step)]
    return _steps(model.best_estimator_) if hasattr(model, "best_estimator_") else [model]


def _convert(model: Any, inputs: Floats32, outputs: list[str], **settings: Any) -> bytes:
    try:
        # Scaler multiplies by a rounded reciprocal, where scikit-learn divides.
        proto = convert(model, {INPUT: inputs.shape[1:]}, outputs, black_op={"Scaler"}, **settings)
    except (RuntimeError, NotImplementedError) as error:
        cause = str(error).partition("\n")[0]
        raise FieldelmError(f"skl2onnx cannot convert a step: {cause} Replace it.") from error
    return proto.SerializeToString()
