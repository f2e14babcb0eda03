"""Receptive fields, pictures and the kernel map, against hand calculations and scipy."""

import numpy as np
import pytest
from scipy import signal
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from export.estimators.enhanced import plateau_mask
from export.estimators.fields import orthogonal_filters, pooled
from export.estimators.mslrf import Folded
from export.estimators.pictures import Spectrogram, TimeSlices, picture_shape
from fieldelm import EmpiricalKernelMap, LocalReceptiveFields, MKELNClassifier, MSLRFClassifier


@pytest.fixture
def random():
    return np.random.RandomState(0)


def test_a_pooled_map_worked_by_hand():
    one_map = np.array([[[[1.0, 2, 0], [2, -4, 0], [0, 0, 3]]]])
    assert pooled(one_map, 1, 2) ** 2 == pytest.approx(np.array([[25, 20, 20, 25]]))
    assert pooled(one_map, 1, 1)[0, 4] ** 2 == pytest.approx(34)


@pytest.mark.parametrize("count", [4, 9, 20])
def test_filters_are_orthonormal_along_their_shorter_side(count, random):
    for filters in orthogonal_filters((8, 8, 2), 3, count, random):
        assert np.linalg.svd(filters.reshape(count, 9))[1] == pytest.approx(1, abs=1e-6)


def test_each_channel_and_scale_has_its_own_maps(random):
    image = random.rand(7, 9, 3)
    fields = LocalReceptiveFields((2, 4), pool=1, stride=2, random_state=0).fit(image[None])
    expected = []
    for filters in fields.filters_:
        for channel, own in enumerate(filters):
            for kernel in own:
                response = signal.correlate2d(image[..., channel], kernel, "valid")
                sums = signal.convolve2d(response**2, np.ones((3, 3)), "same")
                expected.extend(np.sqrt(sums)[::2, ::2].ravel())
    assert fields.transform(image[None])[0] == pytest.approx(expected)
    assert fields.output_size(image.shape) == len(expected)


def test_the_spectrogram_is_scipys(random):
    windows = random.normal(5, 2, (4, 100, 3))
    layer = Spectrogram().fit(windows)
    series = (windows - windows.mean(axis=1, keepdims=True))[0, :, 2] / layer.scale_[2]
    *_, magnitudes = signal.spectrogram(
        series, window="hann", nperseg=32, noverlap=28, detrend=False, scaling="spectrum",
        mode="magnitude",
    )  # fmt: skip
    assert layer.transform(windows)[0, ..., 2] == pytest.approx(np.log1p(16 * magnitudes))
    in_other_unit = Spectrogram().fit_transform(9.81 * windows)
    assert in_other_unit == pytest.approx(layer.transform(windows))


def test_time_slices_ignore_the_rooms_temperature():
    frames = np.zeros((1, 6, 2, 2))
    frames[0, :, 0, 0] = [4, 4, 0, 8, 12, 20]
    pictures = TimeSlices().fit_transform(frames + np.arange(20, 26)[:, None, None])
    assert pictures[0, 0, 0] == pytest.approx([3, 3, 12])
    assert pictures[0, 1, 1] == pytest.approx([-1, -1, -4])


def test_each_sample_is_folded_by_itself_and_padded_with_zeros():
    images = Folded().fit_transform(np.arange(1.0, 15).reshape(2, 7))
    assert images[1, ..., 0].tolist() == [[8, 9, 10], [11, 12, 13], [14, 0, 0]]


@pytest.mark.parametrize("fusion", ["hybrid", "concatenate"])
def test_the_widths_counted_beforehand_are_the_real_ones(fusion, random):
    modalities = [("motion", (700, 2)), ("frames", (2, 60, 80)), ("image", (9, 5))]
    rows, labels = random.rand(4, 1400 + 9600 + 45), [0, 1, 0, 1]
    model = MSLRFClassifier(modalities=modalities, fusion=fusion)
    assert model.widths(modalities)[1] == len(model.fit(rows, labels).beta_)
    kernels = MKELNClassifier(2, 1, modalities=modalities).fit(rows, labels)
    counted = sum(kernels.fields(random).output_size(picture_shape(one)) for one in modalities)
    assert kernels.features_.layers_[0].output_shape_ == (counted,)


def test_the_mask_keeps_the_centre_and_dims_the_border():
    mask = plateau_mask(5, 5, spread=0.2, level=0.5)
    assert mask[2] == pytest.approx([2 * np.exp(-2), 1, 1, 1, 2 * np.exp(-2)])
    assert mask[0, 0] == pytest.approx(2 * np.exp(-4))


def test_global_maps_see_the_whole_image_and_are_as_large_as_local_ones(random):
    images = random.rand(50, 12, 12, 1)
    fields = MKELNClassifier(3, 3, pool=0, stride=1).fields(random).fit(images)
    touched = images[:1].copy()
    touched[0, -1, -1] += 1
    change = (fields.transform(touched) - fields.transform(images[:1])).reshape(4, -1)
    assert change[0, 0] == 0 and change[1, 0] != 0
    local, whole, *_ = np.linalg.norm(fields.transform(images).reshape(50, 4, -1), axis=(0, 2))
    assert 0.3 < whole / local < 3


def test_the_kernel_maps_inner_products_are_the_mixed_kernel(random):
    rows = random.normal(3, 7, (20, 30))
    features = EmpiricalKernelMap(gaussian_share=0.6, width=2, degree=3).fit_transform(rows)
    scaled = (rows - rows.mean(axis=0)) / np.sqrt(rows.var(axis=0).sum())
    gaussian = rbf_kernel(scaled, gamma=1 / 4)
    polynomial = polynomial_kernel(scaled, degree=3, gamma=0.5, coef0=0.5)
    assert features @ features.T == pytest.approx(0.6 * gaussian + 0.4 * polynomial)
