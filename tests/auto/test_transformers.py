import numpy as np
import onnxruntime
import pytest
from scipy.spatial.transform import Rotation
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fieldelm import FieldelmError, FrameFeatures, MotionFeatures, OSELMClassifier, to_onnx

XYZ, BOTH = [(0, 1, 2)], [(0, 1, 2), (3, 4, 5)]


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def exported(model, output, X):
    session = onnxruntime.InferenceSession(to_onnx(model, X).SerializeToString())
    return session.run([output], {"X": X})[0]


def columns(layer, word):
    return np.array([word in block.name for block in layer.blocks_])


@pytest.mark.parametrize("layer", [MotionFeatures(), FrameFeatures()], ids=repr)
def test_passes_scikit_learns_checks(layer):
    results = check_estimator(layer, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (MotionFeatures(), (1,)),
        (MotionFeatures(), (7, 1)),
        (MotionFeatures(XYZ), (25, 3)),
        (MotionFeatures(XYZ), (100, 3)),
        (MotionFeatures(), (515, 1)),
        (MotionFeatures([(3, 0, 2)]), (200, 4)),
        (MotionFeatures(BOTH), (1000, 6)),
        (MotionFeatures(XYZ), (20, 40)),
        (FrameFeatures(), (8, 8)),
        (FrameFeatures(), (2, 1, 8)),
        (FrameFeatures(), (5, 4, 16)),
        (FrameFeatures(), (12, 24, 32)),
        (FrameFeatures(), (3, 61, 79)),
    ],
    ids=str,
)
@pytest.mark.parametrize("size", [1, 0], ids=["noise", "constant"])
def test_the_graph_gives_the_same_features(layer, shape, size):
    X = size * noise(6, *shape) + np.float32(20)
    features = layer.fit_transform(X)
    assert np.isfinite(features).all()
    np.testing.assert_allclose(exported(layer, "hidden", X), features, atol=0.02)


def test_a_pipeline_on_the_features_exports():
    X, labels = noise(40, 50, 3), np.arange(40) % 2
    X[labels == 1] = X[labels == 1].cumsum(axis=1)
    model = make_pipeline(MotionFeatures(XYZ), StandardScaler(), OSELMClassifier(64)).fit(X, labels)
    assert exported(model, "scores", X).argmax(axis=1).tolist() == labels.tolist()


def test_correlations_are_those_of_numpy():
    X = noise(3, 40, 2).astype(np.float64)
    X[..., 1] += np.roll(X[..., 0], 10, axis=1)
    layer = MotionFeatures().fit(X)
    found = layer.transform(X)[0, columns(layer, "correlations")].reshape(2, -1, 2)
    expected = [np.corrcoef(X[0, :, 0], np.roll(X[0, :, 1], -lag))[0, 1] for lag in layer.taps_[0]]
    np.testing.assert_allclose(found[0, :, 1], expected, atol=2e-3)
    assert max(expected) > 0.5


def test_no_turn_of_the_sensor_changes_the_features_about_gravity():
    X = 0.3 * noise(8, 100, 6).astype(np.float64) + [0, 0, 1, 0, 0, 0]
    turned = X @ np.kron(np.eye(2), Rotation.random(random_state=0).as_matrix())
    layer = MotionFeatures(BOTH).fit(X)
    change = np.abs(layer.transform(turned) - layer.transform(X)).max(axis=0)
    assert change[columns(layer, "gravity")].max() < 1e-9
    assert np.median(change[~columns(layer, "gravity")]) > 0.1


@pytest.mark.parametrize(
    ("layer", "shape", "offset"),
    [(MotionFeatures(XYZ, 0), (50, 3), 0), (FrameFeatures(0), (4, 16, 16), 32)],
    ids=["motion", "frames"],
)
def test_the_unit_does_not_matter(layer, shape, offset):
    X = noise(20, *shape).astype(np.float64) + 1
    converted = layer.fit_transform(1.8 * X + offset)
    np.testing.assert_allclose(converted, layer.fit_transform(X), atol=1e-6)


def test_moving_the_subject_changes_only_the_features_of_position():
    """Exact only for whole strides, clear of the edges. ``test_symmetry`` tries every shift."""
    clips = np.zeros((10, 1, 24, 32))
    clips[:, :, 8:13, 8:14] = 5 + noise(10, 1, 5, 6)
    layer = FrameFeatures(0).fit(clips)
    change = np.abs(layer.transform(np.roll(clips, (2, 8), (2, 3))) - layer.transform(clips))
    assert change[:, ~columns(layer, "position")].max() < 1e-6
    assert change[:, columns(layer, "position")].max() > 0.5


def test_many_channels_do_not_make_many_features():
    assert MotionFeatures().fit_transform(noise(5, 50, 200)).shape[1] < 1500


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (MotionFeatures(), (4, 4, 4), r"\(samples, channels\)"),
        (MotionFeatures([(0, 1)]), (9, 3), "three of the channels"),
        (MotionFeatures(XYZ), (9, 2), "three of the channels"),
        (MotionFeatures((0, 1, 2)), (9, 3), "three of the channels"),
        (FrameFeatures(), (2, 4, 4, 3), r"\(frames, rows, columns\)"),
    ],
    ids=str,
)
def test_a_wrong_shape_is_named(layer, shape, message):
    with pytest.raises(FieldelmError, match=message):
        layer.fit(noise(3, *shape))
