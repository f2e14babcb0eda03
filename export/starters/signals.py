"""Simulated windows of no machine or person in particular, which fix the features' scales."""

import numpy as np

from edge.arrays import Floats
from edge.contract import SensorSpec

WINDOWS, TONES, BLOBS = 300, 4, 4
NOISE_G, NOISE_DEGREES = 0.002, 0.25
RADIANS_PER_G = 4.0  # a limb that swings at 1 g turns about so fast


def active(spec: SensorSpec, random: np.random.RandomState) -> Floats:
    """Give windows of all that such a sensor might meet."""
    if spec.shape:
        return at_rest(spec, random) + _warm_shapes(spec.samples, spec.shape, random)
    if spec.rate_hz is None:
        return at_rest(spec, random) + random.uniform(-10, 70, (WINDOWS, *spec.window_shape))
    windows = at_rest(spec, random) + _tones(spec.samples, len(spec.channels), random)
    windows[..., 3:] *= RADIANS_PER_G
    return windows


def at_rest(spec: SensorSpec, random: np.random.RandomState) -> Floats:
    """Give windows of noise, at any tilt or in any room."""
    noise = random.normal(size=(WINDOWS, *spec.window_shape))
    if spec.rate_hz is None:
        return NOISE_DEGREES * noise + random.uniform(15, 30, (WINDOWS, *[1] * (noise.ndim - 1)))
    down = random.normal(size=(WINDOWS, 1, 3))
    down /= np.linalg.norm(down, axis=2, keepdims=True)
    gravity = np.pad(down, [(0, 0), (0, 0), (0, 3)])[..., : noise.shape[2]]
    return np.asarray(NOISE_G * np.rint(noise + gravity / NOISE_G))  # in a sensor's steps


def _tones(samples: int, channels: int, random: np.random.RandomState) -> Floats:
    """A few tones over some hiss, from 10 mg to 1 g."""
    shape, turns = (WINDOWS, 1, channels), np.linspace(0, 2 * np.pi, samples)[:, None]
    total = random.normal(size=(WINDOWS, samples, channels)) * _spread(0.02, 1, random)
    for _ in range(TONES):
        angles = _spread(0.5, samples / 2, random) * turns + random.uniform(0, 2 * np.pi, shape)
        total += np.sin(angles) * random.exponential(1 / TONES, shape)
    return total * _spread(0.01, 1, random)


def _warm_shapes(frames: int, shape: tuple[int, int], random: np.random.RandomState) -> Floats:
    """A cluster of tilted ovals that drift, from 1 to 12 degrees above the room."""

    def place(reach: float) -> Floats:
        drawn = random.uniform(-reach, reach, (2, WINDOWS, 1, 1))
        return np.asarray(drawn[0] + 1j * drawn[1])

    rows, columns = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    pixels, times = (columns + 1j * rows).ravel(), np.linspace(-1, 1, frames)[:, None]
    centre, warmth = place(0.5), np.zeros((WINDOWS, frames, pixels.size))
    for _ in range(BLOBS):
        turn = np.exp(1j * np.angle(place(1)))
        offsets = (pixels - centre - place(0.4) - times * place(0.15)) * turn
        along, across = _spread(0.15, 0.7, random), _spread(0.08, 0.35, random)
        squares = (offsets.real / along) ** 2 + (offsets.imag / across) ** 2
        warmth = np.maximum(warmth, np.exp(-(squares.clip(max=5) ** 2)))
    return (warmth * _spread(1, 12, random)).reshape(WINDOWS, frames, *shape)


def _spread(least: float, most: float, random: np.random.RandomState) -> Floats:
    """One number for each window, spread evenly over the decades."""
    return np.exp(random.uniform(np.log(least), np.log(most), (WINDOWS, 1, 1)))
