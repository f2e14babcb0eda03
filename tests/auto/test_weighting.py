"""The mathematics of the default method's fit, on real exercises."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from edge.progress import silent
from export.datasets import Dataset
from export.fitting.settings import Settings
from export.methods.auto.method import AutoMethod
from export.methods.auto.sensors import SensorFeatures
from export.methods.auto.variation import Variation
from export.methods.auto.weighting import HeldOutLoss, Scatter
from export.methods.folds import inner_folds
from export.training.job import prepare
from tests.support.watch import watch_recordings


@pytest.fixture(scope="module")
def watch():
    return prepare(Dataset(watch_recordings(), [], []), Settings(window=2.0)).examples


def test_memory_does_not_grow_as_the_feature_matrix_would(watch):
    def peak(copies):
        examples = watch.subset(np.tile(np.arange(len(watch)), copies))
        tracemalloc.start()
        fitted = AutoMethod().fit(examples, 0, silent)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most, len(examples) * fitted.features.centre.nbytes

    (small, small_matrix), (large, large_matrix) = peak(1), peak(6)
    assert large - small < 0.2 * (large_matrix - small_matrix)


def test_blind_rows_cannot_tell_labels_that_are_random(watch):
    examples = watch.subset(np.arange(0, len(watch), 30))
    examples = replace(examples, labels=np.random.default_rng(0).integers(2, size=len(examples)))
    fitted = AutoMethod().fit(examples, 0, silent)
    held = inner_folds(examples.labels, examples.groups) == 0

    def agreement(directions):
        features = fitted.features.sensors.transform(examples.inputs) - fitted.features.centre
        discriminant = features[held] @ directions[:, 1 - len(examples.classes)]
        return np.corrcoef(discriminant, examples.labels[held])[0, 1]

    directions = fitted.features.directions
    assert abs(agreement(directions.blind[0])) < 0.3 < 0.5 < agreement(directions.full)


def test_the_weights_follow_the_true_gradient(watch):
    examples, random = watch.subset(np.arange(0, len(watch), 20)), np.random.RandomState(0)
    sensors = SensorFeatures.fit(examples, random)
    scales = Variation.measure(sensors, examples, random).steady_scales()
    scatter = Scatter.gather(sensors, scales, examples, random, silent)
    columns = len(scatter.centre)
    loss = HeldOutLoss(scatter, np.arange(columns) * 3 // columns, np.full(columns, 0.05))
    point = np.array([0.3, -0.2, 0.1, 0.4, -0.5])
    slopes = approx_fprime(point, lambda x: loss(x)[0], 3e-3)
    np.testing.assert_allclose(loss(point)[1], slopes, atol=0.1, rtol=0.02)
