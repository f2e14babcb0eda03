"""Finds what the training data shows only once, and briefly: a short take, a start, or a knock.

Held out, such windows have nothing near them. They would set the limit of every state.
"""

from typing import NamedTuple

import numpy as np

from edge.arrays import Bools, Floats, Ints
from edge.model.limits import LEAST_LIMIT, SAME_STATE
from edge.model.references import size_of

MOST_EPISODES = 6  # more that are as far off are how this machine behaves
LONGEST_EPISODE, LONGEST_KNOCK = 40.0, 1.5  # in window lengths
MEDIAN_DEVIATION = 0.6745  # of a normal distribution


class Lone(NamedTuple):
    """Each mask has an entry for each window."""

    states: list[Ints]  # the windows of each state that was recorded only briefly
    is_lone: Bools  # those, the knocks, and the lessons that are like nothing else
    counts: Bools  # for the limit: the rest, and those that are as near their neighbours as usual


def find_lone(
    apart: Floats, beside: Floats, floors: Floats, owners: Ints, times: Floats, is_taught: Bools
) -> Lone:
    """Take each window's change from references well ``apart`` in time, and from those ``beside``.

    ``times`` are in window lengths. Lessons were chosen for being new, so any number may be lone.
    """
    spread = np.hypot(floors, np.median(np.abs(beside), axis=0) / MEDIAN_DEVIATION)
    far, near = size_of(apart / spread), size_of(beside / spread)
    limit = max(LEAST_LIMIT, SAME_STATE * float(np.median(near)))
    rows = np.flatnonzero(far > SAME_STATE * limit)
    is_break = (np.diff(owners[rows]) != 0) | (np.diff(times[rows]) > 2)
    episodes = np.split(rows, np.flatnonzero(is_break) + 1) if len(rows) else []
    peaks = sorted((far[own].max() for own in episodes if not is_taught[own[0]]), reverse=True)
    least = SAME_STATE * max(peaks[MOST_EPISODES:], default=0.0)
    states, is_lone, is_usual = [], np.zeros(len(far), bool), near <= limit
    for episode in episodes:
        first, last = times[episode[[0, -1]]]
        if far[episode].max() < least or last - first > LONGEST_EPISODE:
            continue
        is_own = owners == owners[episode[0]]
        is_around = is_own & (times > first - 1) & (times < last + 1)
        is_sudden = last - first <= LONGEST_KNOCK and not is_usual[episode].any()
        is_knock = is_sudden and is_around.sum() < is_own.sum()
        if not (is_knock or is_taught[episode[0]]):
            states.append(np.flatnonzero(is_around))
        is_lone |= is_around
    return Lone(states, is_lone, ~is_lone | is_usual)
