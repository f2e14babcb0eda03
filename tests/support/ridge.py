"""A reference for the readout that shares no code or method with it."""

import numpy as np


def batch_ridge(hidden, labels, weights, classes, ridge):
    """Weighted ridge regression by an SVD least-squares solve of the stacked system."""
    root = np.sqrt(np.broadcast_to(weights, len(hidden)))[:, None]
    units = hidden.shape[1]
    rows = np.vstack([hidden.astype(float) * root, np.sqrt(ridge) * np.eye(units)])
    targets = np.vstack([np.eye(classes)[labels] * root, np.zeros((units, classes))])
    return np.linalg.lstsq(rows, targets, rcond=None)[0]


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
