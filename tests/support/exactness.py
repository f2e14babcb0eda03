"""What a readout must be, worked out from a model's bytes with numpy and onnxruntime alone."""

import io
import json

import numpy as np
import onnxruntime
from msgspec.structs import replace

from edge.model.archive import unpack_model
from edge.model.features import lesson_weights
from edge.signals.grid import Place
from tests.support.ridge import relative_error
from tests.support.tampering import members_of

RATE_HZ = 100


def batch_fit(data, lessons, names):
    """Beta by class, for the host's statistics and ``lessons``: (label, 100 Hz motion samples).

    ``names`` has the new name of each trained class that was renamed or merged.
    """
    members = members_of(data)
    manifest = json.loads(members["manifest.json"])
    targets = np.load(io.BytesIO(members["readout/b.npy"]))
    gram = np.zeros((len(targets), len(targets)))
    gram[np.triu_indices(len(gram))] = np.load(io.BytesIO(members["readout/a_upper.npy"]))
    gram += np.triu(gram, 1).T
    columns = {}
    for trained, column in zip(manifest["classes"], targets.T, strict=True):
        name = names.get(trained, trained)
        columns[name] = columns.get(name, 0) + column
    renamed = replace(unpack_model(data).manifest, classes=tuple(columns))
    session = onnxruntime.InferenceSession(members["model.onnx"], _one_thread())
    for label, samples in lessons:
        hidden, places = _hidden(session, manifest, samples)
        weights = lesson_weights(places, label, renamed)
        gram += hidden.T @ (hidden * weights[:, None])
        columns[label] = columns.get(label, 0) + weights @ hidden
    return {label: np.linalg.solve(gram, column) for label, column in columns.items()}


def assert_exact(classes, beta, data, lessons, names=None):
    expected = batch_fit(data, lessons, names or {})
    assert sorted(classes) == sorted(expected)
    assert relative_error(beta, np.column_stack([expected[name] for name in classes])) < 1e-6


def _hidden(session, manifest, samples):
    seconds, hop_s = manifest["contract"]["window"]["seconds"], manifest["teaching"]["hop_s"]
    starts = np.arange(0, len(samples) / RATE_HZ - seconds + 1e-6, hop_s)
    rows = np.ceil(starts * RATE_HZ - 0.31).astype(int)[:, None] + np.arange(seconds * RATE_HZ)
    windows = samples[rows.astype(int)].astype(np.float32)
    # In eights, as the device does: float32 products round differently in other batches.
    batches = [windows[first : first + 8] for first in range(0, len(windows), 8)]
    hidden = np.vstack([session.run(["hidden"], {"accel": batch})[0] for batch in batches])
    return hidden.astype(float), [Place(s, s + seconds, s == 0) for s in starts]


def _one_thread():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return options
