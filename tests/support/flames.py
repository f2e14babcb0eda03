"""Simulated infrared clips: a flickering flame, a steady hot disc, and a disc that wanders."""

import numpy as np

KINDS = ("flame", "lamp", "moving lamp")


def simulated_clip(kind, frames, random, shape=(24, 32)):
    rows, columns = np.indices(shape)
    centre, radius = random.uniform(12, 20), random.uniform(3, 5)
    clip = random.normal(22, 0.2, (frames, *shape))
    for frame in clip:
        if kind == "flame":
            tongues = random.integers(4, 14, shape[1])
            hot = (abs(columns - centre) < radius) & (rows < 20) & (rows > 20 - tongues)
        else:
            shift = random.uniform(-3, 3) * (kind == "moving lamp")
            hot = np.hypot(rows - 12, columns - centre - shift) <= radius
        frame[hot] += 60
    return clip


def simulated_clips(count):
    random, labels = np.random.default_rng(0), np.arange(count) % len(KINDS)
    return np.array([simulated_clip(KINDS[label], 6, random) for label in labels]), labels
