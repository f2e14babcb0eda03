import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import fieldelm

ESTIMATORS = [
    fieldelm.OSELMClassifier(32),
    fieldelm.OSELMClassifier(32, standardize=True, solver="dual"),
    fieldelm.MSLRFClassifier(),
    fieldelm.MKELNClassifier(2, 2, n_landmarks=40),
    fieldelm.FuzzyClassifier(16),
    fieldelm.IIRVFLClassifier(5),
    fieldelm.IIRVFLClassifier(5, variant="ei", refit=False),
    fieldelm.RandomHiddenLayer(16),
    fieldelm.LocalReceptiveFields(),
    fieldelm.EmpiricalKernelMap(20),
    fieldelm.MotionFeatures(),
    fieldelm.FrameFeatures(),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_passes_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_flame_classifier_clones_and_pickles():
    """scikit-learn's checks all feed it tables, and it reads only clips."""
    clips = np.random.default_rng(0).random((12, 4, 8, 8))
    model = clone(fieldelm.FlameClassifier(0.1, n_nodes=3)).fit(clips, np.arange(12) % 2)
    assert model.n_nodes_ == 3
    assert np.array_equal(pickle.loads(pickle.dumps(model)).scores(clips), model.scores(clips))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (fieldelm.OSELMClassifier(0), "n_hidden"),
        (fieldelm.OSELMClassifier(activation="swish"), "one of sigmoid, tanh, relu, sine"),
        (fieldelm.OSELMClassifier(C=0), "C must be a number above 0"),
        (fieldelm.OSELMClassifier(C=float("inf")), "C must be a number above 0"),
        (fieldelm.OSELMClassifier(solver="svd"), "solver must be one of"),
        (fieldelm.OSELMClassifier(30_000, solver="primal"), "too much memory"),
        (fieldelm.MSLRFClassifier(()), "field_sizes"),
        (fieldelm.MSLRFClassifier(3), "field_sizes"),
        (fieldelm.MSLRFClassifier(modalities=[("image", (4, 3))]), "hold 12 values.* has 16"),
        (fieldelm.MSLRFClassifier(modalities=[("motion", (16,))]), r"\(samples, axes\)"),
        (fieldelm.MSLRFClassifier(modalities=[("sound", (16,))]), "one of image, motion, frames"),
        (fieldelm.MKELNClassifier(gaussian_share=2), "from 0 to 1"),
        (fieldelm.FuzzyClassifier(views=[0, 1]), "each of the 16 columns"),
        (fieldelm.IIRVFLClassifier(variant="iii"), "one of ii, ei, i"),
        (fieldelm.FlameClassifier(), r"\(n, frames, rows, columns\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_parameter_is_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(np.random.default_rng(0).random((6, 16)), [0, 1] * 3)


def test_examples_of_another_shape_are_refused():
    model = fieldelm.MSLRFClassifier().fit(np.ones((4, 6, 8)), [0, 1] * 2)
    with pytest.raises(ValueError, match=r"shaped \(6, 4, 2\).*shaped \(6, 8\)"):
        model.predict(np.ones((1, 6, 4, 2)))


def test_images_with_their_channels_first_are_refused():
    with pytest.raises(ValueError, match="channels last"):
        fieldelm.LocalReceptiveFields().fit(np.ones((2, 3, 16, 16)))
