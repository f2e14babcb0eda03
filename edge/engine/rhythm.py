"""Counts the repetitions in an event: exercises, steps, or a machine's strokes.

Each block of the motion has one beat, its strongest rhythm. The count is the number of turns that
the beat's phase makes while the motion lasts, so it follows a changing pace and skips a rest.
"""

import numpy as np

from edge.arrays import Floats, Floats32, Ints
from edge.signals.grid import Place

BEATS_HZ = np.geomspace(0.12, 5.2, 101)
KEPT_RATE_HZ = 20.0  # faster signals are filtered down to about this
BLOCK_S, CONTEXT_S = 30.0, 6.0  # a block is counted with so much of the motion on either side
FEWEST_REPETITIONS, FEWEST_SAMPLES_A_BEAT = 3, 3
SIZE_WEIGHT = 2.0  # of the size of the acceleration, beside an axis
SEARCH_WIDTH, FOLLOW_WIDTH = 0.08, 0.2  # of a band, as a share of its beat
MOST_PEAKS = 4  # of the spectrum, which are tried
OTHER_MOTION = 6  # times slower or faster than a beat, such as a change of posture
LEAST_LIKENESS = 0.16  # of the motion to itself a beat or two later; more if it is short
CHANCE_LIKENESS = 3.0  # over the root of the number of samples
SAMPLES_A_BEAT = 30  # at most, that count as evidence
LEAST_POWER_SHARE = 0.1  # of all that is as fast as the beat or faster; less may be a hum's alias
LEAST_BURSTINESS = 0.8  # the spread of a vibration's power over its mean; two tones reach 0.7
LEAST_STRENGTH = 0.4  # of the beat's usual size; a weaker stretch is a rest
LEAST_RHYTHMIC_SHARE = 0.5  # of an event's blocks


class RhythmCounter:
    """Counts one event from its windows, and holds no more than a block of samples."""

    def __init__(self) -> None:
        self._pieces: list[Floats32] = []
        self._rate_hz = self._start_s = 0.0
        self._taken = 0  # samples since the event's start
        self._dropped = 0  # those of them that are no longer held
        self._counted = 0  # those of them whose turns are known
        self._rhythmic = 0  # those counted that had a rhythm
        self._turns = 0.0
        self._is_broken = False  # its windows leave samples out

    def add(self, place: Place, samples: Floats32, channels: Ints) -> None:
        """Take what is new in these channels of a window of (samples, channels)."""
        if not self._rate_hz:
            self._rate_hz, self._start_s = len(samples) / (place.end - place.start), place.start
        new = self._sample_at(place.end) - self._taken
        self._is_broken |= new > len(samples) + 1
        if self._is_broken or new <= 0:
            return
        self._pieces.append(samples[-new:].take(channels, axis=1))
        self._taken += len(self._pieces[-1])
        if self._taken - self._counted > (BLOCK_S + CONTEXT_S) * self._rate_hz:
            self._count_until(self._taken - round(CONTEXT_S * self._rate_hz), self._taken)

    def total(self, end_s: float) -> int | None:
        """The repetitions up to the event's end, or None if it has no rhythm."""
        if self._is_broken or not self._pieces:
            return None
        end = min(self._sample_at(end_s), self._taken)
        if end > self._counted:
            self._count_until(end, end)
        count = round(self._turns)
        is_rhythmic = self._rhythmic >= LEAST_RHYTHMIC_SHARE * self._counted
        return count if is_rhythmic and count >= FEWEST_REPETITIONS else None

    def _sample_at(self, time_s: float) -> int:
        return round((time_s - self._start_s) * self._rate_hz)

    def _count_until(self, stop: int, seen: int) -> None:
        """Count up to the sample ``stop``, looking as far as the sample ``seen``."""
        held = np.concatenate(self._pieces)
        step = max(1, int(self._rate_hz / KEPT_RATE_HZ))
        rows = (seen - self._dropped) // step
        turns = turns_in(*_slow_and_fast(held[: rows * step], step), self._rate_hz / step)
        if turns is not None:
            first, last = (self._counted - self._dropped) // step, (stop - self._dropped) // step
            self._turns += turns[first:last].sum()
            self._rhythmic += stop - self._counted
        dropped = max(self._dropped, stop - round(CONTEXT_S * self._rate_hz))
        self._pieces = [held[dropped - self._dropped :].copy()]
        self._dropped, self._counted = dropped, stop


def _slow_and_fast(samples: Floats32, step: int) -> tuple[Floats, Floats]:
    """The motion at every ``step`` samples, and the power of the vibration filtered out."""
    if step == 1 or not len(samples):
        return samples.astype(float), np.zeros(len(samples))
    taper = np.sin(np.pi * (np.arange(3 * step) + 0.5) / (3 * step)) ** 2
    taper = (taper / taper.sum()).reshape(3, step)

    def thinned(values: Floats32) -> Floats:
        parts = taper.astype(np.float32) @ values.reshape(-1, step, values.shape[1])
        parts = np.concatenate([parts[:1], parts, parts[-1:]], dtype=float)
        return np.asarray(parts[:-2, 0] + parts[1:-1, 1] + parts[2:, 2])

    swing = samples - (mean := samples.mean(axis=0))
    slow = thinned(swing)
    return slow + mean, (thinned(swing * swing) - slow * slow).sum(axis=1).clip(min=0)


def turns_in(motion: Floats, fast: Floats, rate_hz: float) -> Floats | None:
    """The share of a repetition made at each of (samples, channels); None with no rhythm.

    ``fast`` is the power of the vibration at each sample.
    """
    samples = len(motion)
    is_seen = BEATS_HZ * samples >= FEWEST_REPETITIONS * rate_hz
    beats_hz = BEATS_HZ[is_seen & (rate_hz >= BEATS_HZ * FEWEST_SAMPLES_A_BEAT)]
    if not len(beats_hz):
        return None
    # A step shows in the size of the acceleration, while the axes may swing once in two steps.
    motion = np.c_[motion, SIZE_WEIGHT * np.linalg.norm(motion, axis=1)]
    if fast.std() > LEAST_BURSTINESS * fast.mean():  # a machine's strokes may show only as knocks
        motion, fast = np.c_[motion, np.sqrt(fast)], np.zeros(0)
    spectrum = np.fft.rfft(motion - motion.mean(axis=0), 2 * samples, axis=0)
    hertz = np.arange(samples + 1.0) * rate_hz / (2 * samples)
    power = np.square(abs(spectrum)).sum(axis=1)
    beat_hz = _beat(beats_hz, hertz, power)
    if beat_hz is None or _is_overtone(beat_hz, beats_hz.item(0), hertz, power):
        return None
    band = _band(hertz, beat_hz, FOLLOW_WIDTH)
    if power @ band < LEAST_POWER_SHARE * (power[hertz > beat_hz / 2].sum() + samples * fast.sum()):
        return None
    beat = np.fft.ifft(spectrum * band[:, None], 2 * samples, axis=0)[: samples + 1]
    advance = (beat[1:] * beat[:-1].conj()).sum(axis=1)
    size = np.sqrt(abs(advance))
    usual = np.average(size, weights=size)
    return np.where(size >= LEAST_STRENGTH * usual, np.angle(advance) / (2 * np.pi), 0.0)


def _beat(beats_hz: Floats, hertz: Floats, power: Floats) -> float | None:
    """The strongest peak of the spectrum at which the motion repeats itself."""
    strengths = _strengths(beats_hz, hertz, power)
    around = np.pad(strengths, 1, constant_values=(0, np.inf))  # the last may be a hum's flank
    peaks = np.flatnonzero((strengths >= around[:-2]) & (strengths >= around[2:]))
    for beat_hz in beats_hz[peaks[np.argsort(-strengths[peaks])][:MOST_PEAKS]].tolist():
        is_near = (hertz > beat_hz / OTHER_MOTION) & (hertz < beat_hz * OTHER_MOTION)
        correlation = np.fft.irfft(power * is_near)[: len(power) - 1]
        if _repeats(correlation, 2 * hertz[-1] / beat_hz):
            return float(beat_hz)
    return None


def _is_overtone(beat_hz: float, slowest_hz: float, hertz: Floats, power: Floats) -> bool:
    """Whether the motion is stronger at a half or a third of the beat, but too short to count."""
    beats_hz = beat_hz / np.arange(1, 4)
    strengths = _strengths(beats_hz, hertz, power)
    return bool(beats_hz[strengths.argmax()] < slowest_hz)


def _strengths(beats_hz: Floats, hertz: Floats, power: Floats) -> Floats:
    """Dividing by the rate makes an overtone need far more power to win."""
    return _band(hertz, beats_hz[:, None], SEARCH_WIDTH) @ power / beats_hz


def _band(hertz: Floats, centre_hz: Floats | float, width: float) -> Floats:
    band: Floats = np.exp(-0.5 * np.square((hertz / centre_hz - 1) / width))
    return band


def _repeats(correlation: Floats, period: float) -> bool:
    """Whether the motion is like itself a beat or two later, and unlike itself in between."""
    between = correlation[round(period / 2)]
    likeness = max(
        correlation[round(beats * period * 0.9) : round(beats * period * 1.1) + 1].max()
        for beats in (1, 2)
    )
    samples = len(correlation) * min(1.0, SAMPLES_A_BEAT / period)
    least = max(LEAST_LIKENESS, CHANCE_LIKENESS / samples**0.5)
    return bool(min(likeness, likeness - between) > least * correlation[0])
