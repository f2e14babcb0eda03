import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from edge.signals.flame import flame_features, hot_region, outline

ROWS, COLUMNS = np.indices((24, 32))


def disc(radius):
    return np.hypot(ROWS - 11.5, COLUMNS - 15.5) <= radius


def box(top, left, height, width):
    return (top <= ROWS) & (top + height > ROWS) & (left <= COLUMNS) & (left + width > COLUMNS)


@pytest.mark.parametrize("radius", range(3, 10))
def test_a_disc_is_round_and_has_no_corners(radius):
    measures = outline(disc(radius))
    assert measures.circularity > 0.95
    assert measures.corners == 0
    assert measures.spread == pytest.approx(1 / (2 * np.pi), rel=0.03)


def test_a_rectangle_worked_by_hand():
    measures = outline(box(2, 3, 4, 10))
    perimeter = np.pi / 8 * (28 + 52 / np.sqrt(2))  # 13 diagonals each way, crossed twice
    assert measures.circularity == pytest.approx(4 * np.pi * 40 / perimeter**2)
    assert (measures.area, measures.row, measures.column) == (40, 3.5, 7.5)
    assert measures.spread == pytest.approx((16 + 100) / 12 / 40)
    assert measures.elongation == pytest.approx((100 - 16) / 12 / 40)


def test_three_tongues_are_three_corners():
    tongues = box(15, 5, 5, 15) | box(10, 6, 5, 1) | box(8, 11, 7, 2) | box(12, 17, 3, 1)
    assert outline(tongues).corners == 3


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12), fill=None))
def test_the_region_is_the_largest_that_scipy_finds(hot):
    hot = np.pad(hot, [(0, 2 * len(hot)), (0, 0)])  # keeps the median cold
    patches, _ = ndimage.label(hot, np.ones((3, 3)))
    sizes = np.bincount(patches[hot], minlength=1)
    expected = (patches == sizes.argmax()) & (sizes.max() >= 4)
    assert np.array_equal(hot_region(20 + 50.0 * hot, 10), expected)


def test_the_threshold_is_the_contrast_or_half_the_peak():
    frame = 20.0 + 8 * box(2, 2, 8, 8)
    assert hot_region(frame, 5).sum() == 64
    assert not hot_region(frame, 9).any()
    assert hot_region(frame + 30 * box(4, 4, 2, 3), 5).sum() == 6


def test_flicker_worked_by_hand():
    small, tall = box(8, 8, 4, 4), box(8, 8, 8, 4)
    features = flame_features(50.0 * np.array([[small, tall, tall]]), 10)[0]
    # Each measure changes once and then rests, so its variance is a quarter of the step squared.
    steps = np.array([0.5, 2 / np.sqrt(24), np.hypot(5 / 24 - 1 / 6, 1 / 8)])
    assert features[2:] == pytest.approx(np.log10(steps**2 / 4), abs=1e-4)


def test_empty_frames_give_finite_features():
    windows = 50.0 * np.array([[disc(0)] * 3, [disc(4), disc(0), disc(4)]])
    cold, blinking = flame_features(windows, 10)
    assert cold.tolist() == [0, 0, -8, -8, -8]
    assert blinking[2:] == pytest.approx([0, -8, -8], abs=1e-6)
    assert flame_features(windows[:0], 10).shape == (0, 5)
