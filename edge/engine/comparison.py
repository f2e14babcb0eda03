"""Holds a stream's levels against normal, at two time scales, and says what differs.

The quick score is that of one window. The slow one is that of the changes averaged over many, in
which noise cancels and a small, lasting change stands out.
"""

import math
from collections import defaultdict, deque
from functools import partial
from typing import NamedTuple

import numpy as np

from edge.arrays import Bools, Floats, Floats32
from edge.contract import Contract
from edge.engine.alarms import SLOW_CALM, Evidence
from edge.engine.slow import SlowAverage
from edge.model.anomaly import Normal
from edge.model.limits import slow_span
from edge.signals.grid import Place
from edge.signals.readings import Readings

LEFT_OUT = 1.5  # a window that scores more is the quick scale's concern, and is not averaged
STRONGER_DB, BROAD_DB = 1.5, 3.0
DANGER_DB = 8.0  # 2.5 times, the change that ISO 20816 takes to be one whole zone
DANGER_DEGREES, DANGER_STEPS = 15.0, 1.5
STANDING_DB, FAR_QUIETER_DB = 3.0, 12.0  # under the loudest normal state, and under the quietest
TONE_DB = 6.0  # by which a band stands out
SEVERAL_STATES = 2.5  # steps that some level spans among the references
MOVED_STEPS, FIXED_TILT = 0.5, 0.4  # a sensor whose tilt has a step under 0.4 g is bolted down


class Look(NamedTuple):
    """One window against normal."""

    place: Place
    levels: Floats32  # NaN for those of a sensor that has failed
    changes: Floats
    score: float
    slow: float | None
    strength: float | None  # of the vibration, in dB above the loudest normal state
    is_still: bool
    rms: float | None
    is_over: bool  # either score is over its limit


class Comparison:
    """Follows one stream against one idea of normal."""

    def __init__(self, normal: Normal, contract: Contract, sensitivity: float) -> None:
        self.normal, self._contract, self._sensitivity = normal, contract, sensitivity
        self._average = SlowAverage(normal, contract.window.seconds / contract.window.hop_s)
        self._span_s, self._most_share = slow_span(contract)
        self._is_distrusted = False
        self._has_slow = bool(normal.slow_weights.any())
        self._strengths, self._heats = normal.of_kind("strength"), normal.of_kind("heat")
        self._powers = np.array([level.unit == "dB" for level in normal.spec.levels])
        quietest, loudest = normal.extent[:, self._strengths]
        gauges = self._strengths, normal.units[self._strengths], loudest
        self._gauges = list(zip(*(each.tolist() for each in gauges), strict=True))
        self._range_db = float((loudest - quietest).max(initial=0.0))
        self._rests = self._range_db > FAR_QUIETER_DB and _is_hiss(normal, self._strengths[0])
        self._has_states = (np.ptp(normal.extent, axis=0) / normal.units).max() > SEVERAL_STATES
        gravity = max(spec.profile.resting_magnitude or 0.0 for spec in contract.sensors)
        tilts = normal.of_kind("tilt")
        self._tilts = tilts[normal.units[tilts] < FIXED_TILT * gravity]
        self._recent: deque[Look] = deque(maxlen=2)
        self._well: Look | None = None  # the last window in which it ran well
        self._blamed: int | slice = slice(None)  # the level that was last furthest off

    def look(
        self, place: Place, levels: Floats32, changes: Floats, score: float, readings: Readings
    ) -> Look:
        """Add one window to the slow average, unless the machine stands still."""
        strength = None
        for index, unit, loudest in self._gauges:
            rise = levels.item(index) * unit - loudest  # NaN if its sensor has failed
            if rise > (-math.inf if strength is None else strength):
                strength = rise
        least = -STANDING_DB if readings.is_quiet else -self._range_db - FAR_QUIETER_DB
        if (
            readings.velocity is None and self._rests
        ):  # with no unit, only normal tells what is weak
            least = max(least, STANDING_DB - self._range_db)
        is_still = strength is not None and strength < least
        before = self._recent[-1].place.end if self._recent else -math.inf
        if self._has_slow and score <= LEFT_OUT * self._sensitivity and not is_still:
            share = min((place.end - before) / self._span_s, self._most_share)
            self._average.add(levels, changes, share)
        slow: float | None = 0.0 if is_still else self._average.score * self._sensitivity
        slow = slow if self._has_slow else None
        is_over = score > 1 or (slow or 0.0) > 1
        look = Look(place, levels, changes, score, slow, strength, is_still, readings.rms, is_over)
        self._recent.append(look)
        return look

    def is_moved(self, look: Look, own: Bools) -> bool:
        """Say whether a sensor that was fixed has turned, and that explains the latest window."""
        is_tilted = np.linalg.norm((look.changes * own)[self._tilts]) > MOVED_STEPS
        if not (is_tilted and own[np.abs(look.changes).argmax()]):
            return False
        # While it turns, the swing of gravity looks like vibration.
        before, window = self._recent[0], self._contract.window
        swing = ((look.levels - before.levels) * self.normal.units)[self._tilts]
        is_turning = np.linalg.norm(swing) * window.seconds / window.hop_s > (look.rms or math.inf)
        return bool(is_turning or (look.strength or 0.0) < 2 * STRONGER_DB)

    def is_smeared(self, look: Look, own: Bools) -> bool:
        """Say whether a sensor's power has only moved between bands, as bad timing makes it."""
        index = int(np.abs(look.changes).argmax())
        is_power = own[index] and self._powers[index]
        return bool(is_power and abs(self._rise(look.changes)) < STRONGER_DB)

    def distrust(self) -> None:
        """Have the slow average begin afresh, as a sensor's fault has gone into it."""
        self._is_distrusted = True

    def evidence(self, look: Look, is_clipping: bool) -> Evidence:
        """Weigh the latest window."""
        slow, was_distrusted = look.slow or 0.0, self._is_distrusted
        if was_distrusted:
            self._average.clear()
            slow, self._is_distrusted = 0.0, False
        describe = partial(self._describe, look, self._average.changes, self._well)
        seen = Evidence(look.place.start, look.place.end, look.score, describe, slow=slow)
        seen.state, seen.is_resting = partial(self._state, look), look.is_still
        seen.follows_excuse = was_distrusted
        if look.is_over:
            self._grade(seen, look, is_clipping)
        elif max(look.score, slow) < SLOW_CALM:
            self._well = None if look.is_still else look
        seen.slow_outlook = slow / self._average.filled if slow else 0.0
        seen.can_clear = partial(self._sees_blamed, look)
        return seen

    def _grade(self, seen: Evidence, look: Look, is_clipping: bool) -> None:
        normal, changes = self.normal, look.changes if look.score > 1 else self._average.changes
        self._blamed = blamed = int(np.abs(changes).argmax())
        seen.levels = normal.points(look.levels)
        rises = look.levels * normal.units - normal.extent[1]  # above every normal state
        if look.strength is not None:
            # A sensor that clips cannot show how strong the vibration is.
            seen.is_dangerous = look.strength >= (STRONGER_DB if is_clipping else DANGER_DB)
            seen.strength, seen.is_vibration = look.strength, bool(self._powers[blamed])
            is_between = self._has_states and look.strength < STRONGER_DB
            # A change of speed moves tones about. It does not lift most of the spectrum.
            is_broad = np.median(rises[self._powers]) > BROAD_DB
            seen.may_be_passing = seen.is_vibration and is_between and not is_broad
        if len(self._heats):
            limits = np.maximum(DANGER_DEGREES, DANGER_STEPS * normal.steps[self._heats])
            seen.is_dangerous |= bool((rises[self._heats] >= limits).any())

    def _sees_blamed(self, look: Look) -> bool:
        return not math.isnan(look.levels[self._blamed].sum())

    def _state(self, look: Look) -> Floats:
        """The levels of the normal state that is nearest to a window."""
        state: Floats = self.normal.points(look.levels) - look.changes
        return state

    def _rise(self, changes: Floats) -> float:
        """The change in the vibration's strength, in dB."""
        rises = (changes * self.normal.steps)[self._strengths]
        return float(np.fmax.reduce(rises, initial=-np.inf))

    def _describe(self, look: Look, average: Floats, well: Look | None) -> str:
        """Name the largest change, and a rise rather than a fall."""
        normal, is_quick = self.normal, look.score > min(1.0, look.slow or 0.0)
        changes = look.changes if is_quick else average
        scaled = changes if is_quick else changes * self._average.weights
        index = int(np.maximum(scaled, -scaled / 2).argmax())
        if normal.spec.levels[index].region and scaled[self._heats].max(initial=0) > 1:
            index = int(self._heats[scaled[self._heats].argmax()])  # a ninth waters a spot down
        level, amount = normal.spec.levels[index], changes[index] * normal.steps[index]
        if self._powers[index] and look.strength is not None:
            if look.is_still and amount < 0:
                return "the machine has stopped"
            rise = self._rise(changes)
            is_near_rest = self._rests and look.strength - rise < STANDING_DB - self._range_db
            if well and (rise < 0 or is_near_rest):  # it may have neared another state
                rise = self._rise(normal.points(look.levels) - self._state(well))
                if is_near_rest and rise <= -STRONGER_DB:
                    return f"vibration down {_number(-rise)} dB"
            elif rise <= -STRONGER_DB and look.strength > STRONGER_DB - self._range_db:
                return f"vibration between two normal states, {_number(-rise)} dB under the next"
            if rise >= min(STRONGER_DB, abs(amount) / 2) and amount < rise + DANGER_DB:
                return f"vibration up {_number(rise)} dB"
        comma, direction = "," if "," in level.name else "", "up" if amount > 0 else "down"
        return f"{level.name}{comma} {direction} {_number(abs(amount))} {level.unit}".rstrip()


def _is_hiss(normal: Normal, strength: int) -> bool:
    """Say whether the quietest normal state has no tone in it, as a sensor's own noise has none."""
    levels = normal.references * normal.units
    is_quietest = levels[:, strength] < normal.extent[0, strength] + STANDING_DB
    spectra = defaultdict(list)
    for level, power in zip(normal.spec.levels, np.median(levels[is_quietest], 0), strict=True):
        if level.band and level.band[1] > level.band[0]:  # rounding may leave it no width
            spectra[level.series].append(power - 10 * math.log10(level.band[1] - level.band[0]))
    return bool(spectra) and all(max(x) - np.median(x) < TONE_DB for x in spectra.values())


def _number(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 10 else f"{amount:.2g}"
