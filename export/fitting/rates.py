"""Finds the slowest stream that a model can be trusted with."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from edge.arrays import Ints
from edge.contract import Contract, SensorSpec
from edge.model.learner import Snapshot
from edge.signals.conform import RATE_SLACK
from edge.signals.windows import Cutter
from export.fitting.corpus import Corpus, WindowRef, owners

DIVISORS = (2, 3, 4, 6, 8)
WINDOWS = 200
FEWEST_SAMPLES = 4  # in a window of the slower stream
AGREEMENT, CLASS_AGREEMENT = 0.95, 0.85


def with_min_rates(corpus: Corpus, model: Snapshot) -> Contract:
    """Let each sensor run as slowly as still leaves the training windows their labels."""
    refs = corpus.sample(max(8, WINDOWS // len(corpus.classes)))
    sensors = (
        structs.replace(spec, min_rate_hz=_min_rate(corpus, spec, refs, model))
        for spec in corpus.contract.sensors
    )
    return structs.replace(corpus.contract, sensors=tuple(sensors))


def _min_rate(
    corpus: Corpus, spec: SensorSpec, refs: Sequence[WindowRef], model: Snapshot
) -> float | None:
    if spec.rate_hz is None or spec.min_rate_hz:  # a still, or the method has decided
        return spec.min_rate_hz
    if len(model.classes) <= 1:  # the label cannot change, so it would prove nothing
        return round(RATE_SLACK * spec.rate_hz, 6)
    labels, answers, passed = corpus.labels[owners(refs)], _answers(corpus, refs, model), 1
    for divisor in DIVISORS:
        if spec.rate_hz * corpus.contract.window.seconds < FEWEST_SAMPLES * divisor:
            break
        slower = replace(corpus, cutters=[_thinned(c, spec.name, divisor) for c in corpus.cutters])
        same = _answers(slower, refs, model) == answers
        worst_class = min(same[labels == label].mean() for label in np.unique(labels))
        if same.mean() < AGREEMENT or worst_class < CLASS_AGREEMENT:
            break
        passed = divisor
    return round(RATE_SLACK * spec.rate_hz / passed, 6)


def _thinned(cutter: Cutter, sensor: str, divisor: int) -> Cutter:
    """Samples are dropped with no filter first, as a sketch that polls less often drops them."""
    whole = cutter.signals[sensor]
    thin = replace(whole, times=whole.times[::divisor], values=whole.values[::divisor])
    periods = {**cutter.periods, sensor: cutter.periods[sensor] * divisor}
    return Cutter(cutter.contract, {**cutter.signals, sensor: thin}, periods)


def _answers(corpus: Corpus, refs: Sequence[WindowRef], model: Snapshot) -> Ints:
    answers: Ints = (model.graph.hidden(corpus.examples(refs).inputs) @ model.beta).argmax(axis=1)
    return answers
