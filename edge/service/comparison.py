"""Holds some samples against what is normal, band by band and region by region, to draw."""

import numpy as np

from edge.model.features import some_windows
from edge.model.learner import Snapshot
from edge.protocol.live import Band, Comparison, Region, Spectrum
from edge.signals.signal import Signals
from firmware_bridge.errors import FieldelmError

WINDOWS = 4  # that are averaged


def compare(signals: Signals, model: Snapshot | None) -> Comparison:
    """Compare samples with the nearest normal state. It is empty where that cannot be done."""
    if not (model and (normal := model.normal) and normal.can_score):
        return Comparison()
    try:
        levels = normal.levels(some_windows(signals, model.manifest, WINDOWS).inputs)
    except FieldelmError:
        return Comparison()
    if not np.isfinite(levels).all():
        return Comparison()
    values, scores = levels.mean(axis=0) * normal.units, normal.changes(levels).mean(axis=0)
    figures = np.stack([values, scores * normal.steps, scores], axis=1).round(2).tolist()
    spectra, regions = dict[str, Spectrum](), []
    for level, (value, change, score) in zip(normal.spec.levels, figures, strict=True):
        if level.series and level.band:
            spectrum = spectra.setdefault(level.series, Spectrum(level.series, []))
            spectrum.bands.append(Band(*level.band, value, round(value - change, 2), score))
        elif level.region:
            regions.append(Region(level.name, change, level.unit, score))
    return Comparison(list(spectra.values()), regions)
