"""Decides, from one score over time, whether a fault stands. One problem is one fault.

- A fault stands once the score has been over 1 for the hold, net of the time under it. The hold
  is two windows long, because one knock shows in every window that overlaps it.
- What may be a start or a stop must also have settled, and is forgiven if it leads to another
  normal state without a halt. One that halts may be a fault of one step in a cycle.
- Shorter episodes add up, so that a fault that comes and goes stands too.
- A fault is over once the machine has been seen well for twice the hold, and for longer than the
  fault has been known to pause.

Only signal counts: a gap, or a window with no score, is neither for nor against.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats
from edge.contract import WindowSpec
from edge.engine.results import AlarmLevel, Knock
from edge.model.references import size_of

SHORTEST_HOLD_S, FEWEST_WINDOWS = 1.0, 3
CALM, UNEASY_PACE = 0.9, 0.1  # just under the limit, a fault takes ten times as long to end
SLOW_CALM = 0.8
SETTLE_S, MOVING_DB = 12.0, 3.0
NOISE, HALT_SHARE = 0.7, 0.5  # windows are alike if they differ by that, and this share of a score
OTHER_STATE = 1.5  # the score of one normal state against another
KNOCK_SCORE = 2.0
# An episode counts 2 if it lasts the hold, and else up to 1, as it nears a knock or EPISODE_S.
EPISODE_S, MOST_EPISODES, NOTABLE, FORGET_S = 6.0, 3.5, 0.3, 120.0
LONGEST_LULL_S = 600.0
LASTING_S = 60.0  # a fault that has lasted so long is not cured by switching the machine off
REDESCRIBE_S, MOST_LEAD = 60.0, 12
ROUNDING_S = 1e-6


@dataclass(slots=True)
class Evidence:
    """What one window says of the machine."""

    start: float
    end: float
    score: float  # 1 at the limit
    describe: Callable[[], str]
    is_dangerous: bool = False
    can_clear: Callable[[], bool] = lambda: True  # not if the sensor that saw the fault has failed
    slow: float = 0.0  # the score of the averaged levels
    slow_outlook: float = 0.0  # where that is heading, while the average is young
    name: str | None = None  # of the fault that was recognised
    is_named_fault: bool = False  # the name is enough, whatever the score
    is_vibration: bool = False  # what is over the limit is the vibration
    strength: float = 0.0  # in dB, against the loudest normal state
    may_be_passing: bool = False  # it may be on its way from one normal state to another
    is_resting: bool = False  # the machine stands still
    follows_excuse: bool = False  # a sensor's fault explained the window before
    levels: Floats | None = None  # in steps, of a window that is over the limit
    state: Callable[[], Floats] | None = None  # gives the levels of the nearest normal state


@dataclass(slots=True)
class Finding:
    """A fault as it is known so far. One that an earlier run found may have no peak yet."""

    start: float
    end: float
    peak: float = 0.0
    change: str = ""
    name: str | None = None
    level: AlarmLevel = "warning"
    slow_bound: float = math.inf  # it is not over while the slow score is above this


@dataclass(slots=True)
class _Episode:
    """Windows over the limit, from the first until as many have been under it."""

    first: Evidence
    worst: Evidence
    before: Evidence | None
    end: float
    moved_at: float
    weakest: float
    strongest: float
    halted: Evidence  # the first of the latest windows that are alike
    seconds: float = 0.0
    halt_s: float = 0.0  # the longest for which they were
    has_lasted: bool = False
    is_fault: bool = False  # by itself, so it was no start or stop

    def extend(self, seen: Evidence, seconds: float) -> None:
        self.end, self.seconds = seen.end, self.seconds + seconds
        if seen.score > self.worst.score:
            self.worst = seen
        if not self.weakest - MOVING_DB < seen.strength < self.strongest + MOVING_DB:
            self.weakest = min(self.weakest, seen.strength)
            self.strongest, self.moved_at = max(self.strongest, seen.strength), seen.end
        if _distance(seen.levels, self.halted.levels) > math.hypot(NOISE, HALT_SHARE * seen.score):
            self.halted = seen
        self.halt_s = max(self.halt_s, seen.end - self.halted.end)

    def is_settling(self, seen: Evidence) -> bool:
        is_start = bool(self.before and self.before.is_resting and seen.is_vibration)
        return (seen.may_be_passing or is_start) and seen.end - self.moved_at < SETTLE_S

    def was_passing(self, after: Evidence, hold_s: float) -> bool:
        if self.is_fault or 2 * self.halt_s > max(hold_s, self.end - self.first.end):
            return False
        if not self.before or self.before.state is None or after.state is None:
            return False
        return _distance(after.state(), self.before.state()) > OTHER_STATE


def _distance(first: Floats | None, second: Floats | None) -> float:
    if first is None or second is None:
        return 0.0
    return float(size_of(np.nan_to_num(first - second)))


class FaultDetector:
    """Follows one score. ``finding`` is the fault that stands, if any."""

    def __init__(self, window: WindowSpec, finding: Finding | None = None) -> None:
        self.finding = finding
        self._hop_s = window.hop_s
        self._hold_s = max(2 * window.seconds, FEWEST_WINDOWS * window.hop_s, SHORTEST_HOLD_S)
        self._last: Evidence | None = None
        self._episode: _Episode | None = None
        self._over_s = self._danger_s = self._calm_s = self._episodes = 0.0
        self._lull_s = self._described_at = math.inf
        self._pause_s = 0.0  # the longest lull after which the fault came back
        self._has_stood = False  # the fault stood when the lull began
        self._has_lasted = False  # the latest episode did
        self._stood_s = LASTING_S if finding else 0.0
        self._name: str | None = None  # that most of the latest windows had
        self._lead = 0  # by so many

    def feed(self, seen: Evidence) -> Knock | None:
        """Take one window's evidence. Gives the knock that it shows to be over, if any."""
        last, self._last = self._last, seen
        elapsed_s = seen.end - last.end if last else 0.0
        seconds = max(self._hop_s, min(elapsed_s, self._hold_s / FEWEST_WINDOWS)) + ROUNDING_S
        is_over = seen.score > 1 or seen.is_named_fault
        well_s = 0.0 if seen.is_resting and self._has_lasted else seconds  # a rest proves no cure
        if seen.name or self._lead:
            self._name = self._name if self._lead else seen.name
            self._lead = min(MOST_LEAD, self._lead + (1 if seen.name == self._name else -1))
        if is_over or self._over_s or self._episodes:
            self._over_s = self._held(self._over_s, is_over, seconds)
            self._danger_s = self._held(self._danger_s, is_over and seen.is_dangerous, seconds)
            self._episodes = max(0.0, self._episodes - well_s / max(FORGET_S, 30 * self._hold_s))
        if seen.follows_excuse and self._episode:  # that may explain how it began, too
            self._episode.first = seen
        knock = None
        if is_over:
            self._go_on(seen, last, seconds)
        elif self._episode is None:
            self._lull_s += well_s
        elif self._over_s == 0:
            knock, self._episode = self._weigh(self._episode, seen), None
        if seen.slow > 1 and last and last.slow > 1:
            self._stand(last.start, seen)
            self._come_back()
        if self.finding:
            self._follow(self.finding, seen, last or seen, seconds)
        elif self._stood_s and not (
            is_over or seen.is_resting
        ):  # short runs add up till it is well
            self._stood_s = max(0.0, self._stood_s - seconds)
        return knock

    def last_chance(self) -> None:
        """Find the fault of a stream that ends too soon, and was over the limit throughout."""
        episode, last = self._episode, self._last
        if episode and last and episode.before is None and episode.end == last.end:
            finding = self._stand(episode.first.start, episode.worst)
            finding.level = "danger" if 2 * self._danger_s > episode.seconds else finding.level

    def forget(self) -> None:
        """Drop the episodes that were held against an earlier idea of normal."""
        self._episode, self._last, self._episodes = None, None, 0.0

    def _held(self, held_s: float, holds: bool, seconds: float) -> float:
        return min(self._hold_s, held_s + seconds) if holds else max(0.0, held_s - seconds)

    def _go_on(self, seen: Evidence, last: Evidence | None, seconds: float) -> None:
        episode = self._episode = self._episode or _Episode(
            seen, seen, last, seen.end, seen.end, seen.strength, seen.strength, seen
        )
        episode.extend(seen, seconds)
        episode.has_lasted |= self._over_s == self._hold_s
        is_lasting = self._over_s == self._hold_s and not episode.is_settling(seen)
        if is_lasting or self._danger_s == self._hold_s:
            episode.is_fault = True
            self._stand(episode.first.start, seen)

    def _weigh(self, episode: _Episode, after: Evidence) -> Knock | None:
        """Count an episode that is over."""
        worst = episode.worst
        if worst.score <= 1 or episode.was_passing(after, self._hold_s):
            return None
        is_hard = worst.score >= KNOCK_SCORE
        length = episode.seconds / max(EPISODE_S, self._hold_s)
        hardness = (worst.score - 1) / (KNOCK_SCORE - 1)
        weight = 2.0 if episode.has_lasted else min(1.0, max(length, hardness))
        self._episodes = min(MOST_EPISODES, self._episodes + weight)
        if weight >= NOTABLE:
            self._has_lasted = episode.has_lasted
            if self._episodes == MOST_EPISODES:
                self._stand(episode.first.start, worst, "on and off: ")
                self._has_stood = True
                self._stood_s += LASTING_S * episode.has_lasted
            self._come_back()
            self._calm_s = min(self._calm_s, after.end - episode.end)
        if self.finding or episode.has_lasted or not (is_hard and worst.is_vibration):
            return None
        start, end = round(episode.first.start, 6), round(episode.end, 6)
        return Knock(round(after.end, 6), start, end, round(worst.score, 4), worst.describe())

    def _come_back(self) -> None:
        """End the lull, which shows for how long a fault that stood can pause."""
        if self.finding and self._has_stood and self._lull_s <= LONGEST_LULL_S:
            self._pause_s = max(self._pause_s, self._lull_s)
        self._lull_s, self._has_stood = 0.0, self.finding is not None

    def _stand(self, start: float, seen: Evidence, manner: str = "") -> Finding:
        self._calm_s = 0.0
        if self.finding is None:
            peak = max(seen.score, seen.slow, self._episode.worst.score if self._episode else 0.0)
            self.finding = Finding(start, seen.end, peak, manner + seen.describe())
            self._described_at = seen.end
            self._pause_s = self._pause_s if self._lull_s <= LONGEST_LULL_S else 0.0
        return self.finding

    def _follow(self, finding: Finding, seen: Evidence, last: Evidence, seconds: float) -> None:
        """Keep a standing fault's description current, and drop it once it is over."""
        score, is_over = max(seen.score, seen.slow), seen.score > 1 or seen.is_named_fault
        if is_over or seen.slow > 1:
            has_risen = finding.level == "warning" and self._danger_s == self._hold_s
            is_stale = not 0 <= seen.end - self._described_at < REDESCRIBE_S
            is_passing = self._episode is not None and self._episode.is_settling(seen)
            is_fading = self._calm_s > 0 or (not is_over and seen.slow < last.slow)
            is_news = score > finding.peak or (is_stale and not is_fading)
            if has_risen or (is_news and not is_passing):
                finding.change, self._described_at = seen.describe(), seen.end
                finding.peak = max(finding.peak, score)
            if has_risen:
                finding.level = "danger"
            finding.end = seen.end
            if self._lead >= FEWEST_WINDOWS:
                finding.name = self._name
            self._stood_s += 0.0 if seen.is_resting else seconds
            finding.slow_bound = SLOW_CALM if seen.slow > 1 else finding.slow_bound
            self._calm_s = max(0.0, self._calm_s - seconds)
        elif self._is_clearing(finding, seen):
            self._calm_s += seconds if seen.score < CALM else seconds * UNEASY_PACE
        if self._calm_s >= 2 * (self._hold_s + self._pause_s):
            self.finding, self._stood_s = None, LASTING_S if seen.is_resting else 0.0

    def _is_clearing(self, finding: Finding, seen: Evidence) -> bool:
        is_switched_off = seen.is_resting and self._stood_s >= LASTING_S
        return seen.can_clear() and seen.slow_outlook <= finding.slow_bound and not is_switched_off
