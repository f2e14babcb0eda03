"""The state machines, fed by hand."""

import pytest

from edge.contract import WindowSpec
from edge.engine.alarms import Evidence, FaultDetector
from edge.engine.outages import OutageDetector
from edge.engine.results import Window
from edge.engine.spans import Spans, UnknownDetector
from edge.signals.faults import Fault
from edge.signals.grid import Place

WINDOW = WindowSpec("fixed", 1.0, 1.0)  # so the hold is three windows
SCORES = {".": 0.5, "~": 0.95, "o": 1.2, "k": 1.8, "K": 5.0, "D": 5.0}


def standing(pattern, step_s=1.0):
    """For each window of the pattern: no fault (.), a warning (w) or a danger (d)."""
    detector, found = FaultDetector(WINDOW), ""
    for index, sign in enumerate(pattern):
        end = index * step_s
        detector.feed(Evidence(end - 1, end, SCORES[sign], str, is_dangerous=sign == "D"))
        found += detector.finding.level[0] if detector.finding else "."
    return found


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("..KK......", ".........."),
        ("..ooo......", "....wwwwww."),
        ("oo.oo......", "....wwwwww."),
        ("ooo~~~~~~~~", "..wwwwwwwww"),
        ("oooDD.DDD..", "..wwwwwdddd"),
        ("K...K...K...K...", ".............www"),
        ("k..k..k..k..k..", ".............ww"),
        ("o...o...o...o...", "................"),
    ],
)
def test_a_fault_stands_and_ends_by_the_hold(pattern, expected):
    assert standing(pattern) == expected


def test_snapshots_count_alike_however_far_apart_they_are():
    assert standing("..ooo......", step_s=86_400) == standing("..ooo......")


def test_a_fault_that_came_back_must_stay_away_for_longer():
    found = standing("ooo" + 20 * "." + "ooo" + 60 * ".")
    first, second = (len(run) for run in found.replace(".", " ").split())
    assert (first, 40 <= second <= 46) == (6, True)  # twice the hold, then twice the lull too


def test_a_fault_gets_the_name_that_most_of_its_windows_have():
    detector = FaultDetector(WINDOW)
    for end, name in enumerate(["belt", "belt", None] * 4):
        detector.feed(Evidence(end - 1, end, 1.2, str, name=name))
    assert detector.finding.name == "belt"


def outages(pattern):
    """The outage lines for windows a second apart, which are sound (.) or frozen (x)."""
    detector, lines = OutageDetector(Spans()), []
    for end, sign in enumerate(pattern, 1):
        faults = (
            [Fault("a", {"x": "frozen", "c": "clipping", "t": "timing"}[sign], "")]
            if sign != "."
            else []
        )
        lines += detector.feed(Place(end - 1, end, False), ["a"], faults)
    return [(line.phase, line.time, line.start, line.end) for line in lines]


def test_one_faulty_window_or_any_clipping_is_no_outage():
    assert outages(".x.x.cccc.") == []


def test_an_excuse_is_an_outage_once_it_has_lasted_as_an_alarm_must():
    assert (outages(".tt."), outages(".ttt.")) == ([], [("start", 4, 2, None)])


def test_an_outage_ends_once_the_sensor_has_worked_for_a_while_and_is_backdated():
    assert outages(".xxx" + 12 * ".") == [("start", 3, 2, None), ("end", 14, 2, 4)]


def test_a_sensor_that_flaps_slowly_gives_two_outages_at_most():
    assert [line[0] for line in outages(("xxx" + 15 * ".") * 6)] == ["start", "end", "start"]


def stretches(pattern):
    """The unknown stretches of windows that are known (.), unknown (?) or faulty (x)."""
    detector, lines = UnknownDetector(WINDOW, Spans()), []
    for time, sign in enumerate(pattern, 1):
        lines += detector.feed(Window(time, "a", 1, sign != ".", {}, 0, ["frozen"] * (sign == "x")))
    return [(line.start, line.end) for line in lines + detector.close() if line.phase == "end"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("..??.?....", [(2, 6)]), ("?...?", [(0, 1), (4, 5)]), ("?x?", [(0, 1), (2, 3)]), ("xx", [])],
)
def test_an_unknown_stretch_goes_on_through_a_lull_but_not_through_a_fault(pattern, expected):
    assert stretches(pattern) == expected
