"""How far a window is from normal: 1 at the limit, and more without bound.

A small graph measures each window's levels, such as the power in each band, in steps that
training chose. The score is the distance from the mean of the nearest references, which are the
levels of normal windows. Lessons add references, and many lessons may widen the steps. Both follow
from the lessons alone, so an undo is exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import structs

from edge.arrays import Bools, Floats, Floats32, Ints, Windows
from edge.model.graph import Graph
from edge.model.limits import FEWEST_LESSONS, SAME_STATE, steps_for_lessons
from edge.model.manifest import Anomaly, Level, LevelKind
from edge.model.references import MOST_TAUGHT, NEAREST, NearestReferences, covering, size_of

LEVELS = "levels"
HIGHEST_SCORE, HIGHEST_LEVEL = 1e6, 1e30
WEATHER_STEPS = 2.0  # by which a temperature may pass the warmest normal state
RARE_SHARE = 0.05  # of the references, which may be knocks and no state
# A taught state with fewer references than this has a wider limit, as its windows lie further off.
WELL_KNOWN, SLACK_POWER, MOST_SLACK = 64, 0.15, 1.5


class Support(NamedTuple):
    """How much was seen of the state that a taught reference shows."""

    lesson: int
    near: int  # references of that state
    own: int  # those of them that are of the same lesson


@dataclass(frozen=True, eq=False)
class Normal:
    """What a model holds to be normal."""

    spec: Anomaly
    onnx: bytes  # from the sensors' windows to ``levels``
    graph: Graph
    references: Floats32  # (n, levels)
    bluntness: Floats | float = 1.0  # how many times lessons widened each step; infinite if blind
    least_slow_steps: Floats | float = 0.0  # that the lessons need
    # For each lesson: how many of the last references it gave, and whether a baseline taught it
    lessons: tuple[tuple[int, bool], ...] = ()

    @property
    def can_score(self) -> bool:
        """False until enough was shown to be normal."""
        return len(self.references) >= NEAREST

    def levels(self, inputs: Windows) -> Floats32:
        """Measure windows, as (n, levels)."""
        return self.graph.run(LEVELS, inputs)

    def points(self, levels: Floats32) -> Floats:
        """Put levels on the scale on which they are compared."""
        points: Floats = np.maximum(levels, self.floors) * self.weights
        return points

    def changes(self, levels: Floats32) -> Floats:
        """Compare levels with normal. A change of 1, by itself, is at the limit."""
        return self._search.changes(self.points(levels))

    def scores(self, levels: Floats32) -> Floats:
        """Give the anomaly score of each row of levels, or NaN if nothing is normal yet."""
        if not self.can_score:
            return np.full(len(levels), np.nan)
        return self.scores_of(levels, self.changes(levels))

    def scores_of(self, levels: Floats32, changes: Floats) -> Floats:
        """Give the scores of levels whose changes are known."""
        scores: Floats = np.fmin(size_of(changes), HIGHEST_SCORE)
        return scores / self.slacks(levels) if self.has_slack else scores

    def slacks(self, levels: Floats32) -> Floats:
        """Give how many times wider the limit is for each row, as its state is little known."""
        near = np.array([x.near if x else WELL_KNOWN for x in map(self.support, levels)])
        return np.asarray(np.clip((WELL_KNOWN / near) ** SLACK_POWER, 1, MOST_SLACK))

    def support(self, levels: Floats32) -> Support | None:
        """Say how well a window's nearest reference is known, if it is of a lesson or brief."""
        rows, half_squares = self._weighted
        is_seen = np.isfinite(levels)
        seen = np.where(is_seen, self.points(levels), 0)
        nearest = int((half_squares.dot(is_seen) - rows.dot(seen)).argmin())
        trained = len(rows) - len(self.owners)
        if nearest < trained or self.settled[lesson := int(self.owners[nearest - trained])]:
            return None  # its error is in the steps
        if nearest not in self._supports:
            is_near = size_of(rows - rows[nearest]) < SAME_STATE
            own = is_near[trained:][self.owners == lesson]
            self._supports[nearest] = Support(lesson, int(is_near.sum()), int(own.sum()))
        return self._supports[nearest]

    def including(self, lessons: Sequence[tuple[bytes, bool]]) -> "Normal":
        """Add the references of each lesson that was normal, with whether a baseline gave it."""
        width = len(self.spec.levels)
        each = [np.frombuffer(own, np.float32).reshape(-1, width) for own, _ in lessons if own]
        if not each:
            return self
        rows = np.concatenate(each)
        kept = sorted(covering(rows, MOST_TAUGHT)) if len(rows) > MOST_TAUGHT else slice(None)
        owners = np.repeat(np.arange(len(each)), list(map(len, each)))[kept]
        counts = np.bincount(owners, minlength=len(each)).tolist()
        given = zip(counts, (is_settled for own, is_settled in lessons if own), strict=True)
        references = np.vstack([self.references, rows[kept]])
        taught = replace(self, references=references, lessons=tuple(given))
        if len(each) < FEWEST_LESSONS or not self.spec.watches or not self.slow_weights.any():
            return taught
        quick, slow = steps_for_lessons(
            np.maximum(self.references, taught.floors), [np.maximum(x, taught.floors) for x in each]
        )
        quick[self._feels_weather] = 1
        return replace(taught, bluntness=quick, least_slow_steps=slow)

    def without(self, blind: Bools) -> "Normal":
        """Leave out some levels, such as those of a sensor that has failed."""
        return replace(self, bluntness=np.where(blind, np.inf, self.bluntness))

    def of_kind(self, kind: LevelKind) -> Ints:
        """Give the places of the levels of one kind."""
        return np.flatnonzero([level.kind == kind for level in self._kinded])

    @cached_property
    def settled(self) -> list[bool]:
        """For each brief state of training and each lesson: whether enough of it was seen."""
        return [False] * len(self.spec.brief) + [is_settled for _, is_settled in self.lessons]

    @cached_property
    def owners(self) -> Ints:
        """Which of those gave each of the last references."""
        counts = [*self.spec.brief, *(count for count, _ in self.lessons)]
        return np.repeat(np.arange(len(counts)), np.array(counts, int))

    @cached_property
    def has_slack(self) -> bool:
        """Whether some state may be so little known that its limits are wider."""
        return not all(self.settled)

    @cached_property
    def weights(self) -> Floats:
        """What turns levels into changes; 0 for a level that is left out."""
        weights: Floats = np.where(self._feels_weather, 1 / WEATHER_STEPS, 1.0) / self.bluntness
        return weights

    @cached_property
    def floors(self) -> Floats32:
        """For each level, the value under which nothing counts as a change."""
        warmest = self.extent[1] / self.units
        return np.where(self._feels_weather, warmest, -HIGHEST_LEVEL).astype(np.float32)

    @cached_property
    def steps(self) -> Floats:
        """For each level, how many of its units make a change of 1; 0 if it is left out."""
        return np.asarray(self.units / np.where(self.weights > 0, self.weights, np.inf))

    @cached_property
    def units(self) -> Floats:
        """For each level, how many of its units make 1 in ``levels``."""
        return np.array([level.step for level in self.spec.levels])

    @cached_property
    def slow_weights(self) -> Floats:
        """What turns averaged changes into slow scores; 0 for a level with no slow scale."""
        steps = np.array([level.slow_step or np.inf for level in self.spec.levels])
        weights: Floats = self.steps / np.maximum(steps, self.least_slow_steps * self.units)
        return weights

    @cached_property
    def extent(self) -> Floats:
        """The lowest and the highest that each level is in any normal state, in its unit."""
        taught = self.references[len(self.references) - len(self.owners) :]
        states = [np.median(taught[self.owners == x], axis=0) for x in np.unique(self.owners)]
        states += list(np.quantile(self.references, [RARE_SHARE, 1 - RARE_SHARE], axis=0))
        extent: Floats = np.array([np.min(states, axis=0), np.max(states, axis=0)])
        return extent * self.units

    @cached_property
    def _feels_weather(self) -> Bools:
        """Beside vibration, a temperature follows starts and seasons. Only a new high counts."""
        is_plain = [x.kind == "heat" and not x.name.endswith("hottest pixel") for x in self._kinded]
        return np.array(is_plain if len(self.of_kind("strength")) else [False] * len(is_plain))

    @cached_property
    def _kinded(self) -> list[Level]:
        return [level if level.kind else _with_kind(level) for level in self.spec.levels]

    @cached_property
    def _supports(self) -> dict[int, Support]:
        return {}

    @cached_property
    def _weighted(self) -> tuple[Floats, Floats]:
        rows = self.points(self.references)
        return rows, rows * rows / 2

    @cached_property
    def _search(self) -> NearestReferences:
        return NearestReferences(self.points(self.references))


def _with_kind(level: Level) -> Level:
    """Migrate a level that was stored with no kind. Its name is as that format wrote it."""
    kind: LevelKind = "other"
    if level.name.endswith(", RMS"):
        kind = "strength"
    elif level.name.rpartition(" ")[2] in ("ax", "ay", "az"):
        kind = "tilt"
    elif level.name.endswith(("hottest pixel", "whole picture")):
        kind = "heat"
    return structs.replace(level, kind=kind)
