import numpy as np
import pytest

from edge.contract import Contract, WindowSpec
from edge.engine.events import EventDetector
from edge.engine.results import Notice, Window
from edge.model.manifest import Manifest, Teaching
from edge.service.feed import BACKLOG, Feed
from edge.signals.grid import Place
from tests.support.ports import MOTION


def manifest(rules=None):
    contract, teaching = Contract((MOTION,), WindowSpec("fixed", 1.0, 0.25)), Teaching(1, 1, 1, 1)
    facts = {"method": "auto", "classes": ("a", "b", "idle"), "hidden": 1}
    return Manifest(contract=contract, teaching=teaching, events=rules, **facts)


def events_of(labels):
    """One letter a window, 1 s long and 0.25 s apart; '?' is unknown, and '|' a gap."""
    detector, lines, start = EventDetector(manifest()), [], 0.0
    for segment in labels.split("|"):
        for index, label in enumerate(segment):
            place = Place(start, start + 1, index == 0)
            lines += detector.feed(place, Window(place.end, label, 0.9, label == "?", {}, 0, []))
            start += 0.25
        start += 10
    lines += detector.close("stop")
    assert [line.phase for line in lines] == ["start", "end"] * (len(lines) // 2)
    return [(line.label, line.start, line.end) for line in lines[1::2]]


def test_one_gesture_is_one_event_though_a_window_slips():
    assert events_of("??aaabaa?a??") == [("a", 0.5, 3.25)]


def test_a_single_window_is_no_event():
    assert events_of("?a?b?ab?") == []


def test_a_new_label_ends_the_event_before_it():
    assert events_of("aaabbb") == [("a", 0, 1.5), ("b", 0.75, 2.25)]


def test_a_gesture_repeated_after_a_pause_is_two_events():
    assert events_of("aa?????aa") == [("a", 0, 1.25), ("a", 1.75, 3)]


def test_no_event_spans_a_gap():
    assert events_of("aa|aa") == [("a", 0, 1.25), ("a", 10.5, 11.75)]


def starts_of(leads):
    """When each event is announced, given by how much "b" leads "a" in each window."""
    detector, lines = EventDetector(manifest()), []
    for index, lead in enumerate(leads):
        place, scores = Place(index / 4, index / 4 + 1, False), {"a": 0.5, "b": 0.5 + lead}
        label = max(scores, key=scores.get)
        lines += detector.feed(place, Window(place.end, label, 0.9, False, scores, 0, []))
    return [(line.label, line.time) for line in lines if line.phase == "start"]


def test_two_classes_that_are_nearly_tied_do_not_take_turns():
    assert starts_of(([-0.1] * 6 + [0.1] * 6) * 5) == [("a", 1.25)]


def test_a_clear_lead_takes_over_at_once_and_a_slight_one_in_time():
    assert starts_of([-0.5] * 4 + [0.5] * 4) == [("a", 1.25), ("b", 2.25)]
    assert starts_of([-0.5] * 4 + [0.09] * 20) == [("a", 1.25), ("b", 4.0)]


def test_a_reader_that_falls_behind_loses_windows_first_and_is_told():
    feed, window = Feed(), Window(0, "a", 1, False, {}, 0, [])
    with feed.subscribe() as listener:
        feed.publish([*[window] * (BACKLOG + 7), Notice("kept")])
        assert listener.drain()[BACKLOG:] == [Notice("kept")]
        feed.publish([Notice("new")])
        assert listener.get(0).message.startswith("7 lines were skipped")
        assert listener.get(0).message == "new"


def count_in(signal, hop=25):
    """The count of one event that lasts as long as a signal at 100 Hz."""
    detector, samples = EventDetector(manifest()), np.float32(signal)
    for row in range(0, len(samples) - 99, hop):
        place = Place(row / 100, row / 100 + 1, row == 0)
        window = Window(place.end, "a", 0.9, False, {}, 0, [])
        detector.feed(place, window, {MOTION.name: samples[row : row + 100]})
    [end] = detector.close("stop")
    return end.count


def strokes(beats_hz):
    """A swing with an overtone, at this pace in each sample; a pace of 0 is a rest."""
    angles = 2 * np.pi * np.cumsum(beats_hz) / 100
    swing = (np.sin(angles) + 0.7 * np.sin(2 * angles + 1)) * (beats_hz > 0)
    return swing[:, None] * [2, 1, 0] + noise(len(swing)) / 5


def noise(samples, seed=0):
    return np.random.default_rng(seed).normal([0, 0, 49], 1, (samples, 3))


@pytest.mark.parametrize(
    "beats_hz",
    [
        np.full(600, 2.0),
        np.full(5000, 0.4),
        np.linspace(1.4, 2.2, 30_000),
        np.repeat([0, 1, 0, 1, 0], [200, 1000, 500, 1000, 200]),
    ],
    ids=["short", "slow", "quickening", "with rests"],
)
def test_the_count_is_the_number_of_strokes(beats_hz):
    assert count_in(strokes(beats_hz)) == pytest.approx(beats_hz.sum() / 100, abs=1)


def test_no_count_is_given_without_a_rhythm():
    one_stroke = strokes(np.repeat([0, 1, 0], [200, 100, 200]))
    for signal in (noise(1000), noise(9000, 1).cumsum(axis=0), np.ones((500, 3)), one_stroke):
        assert count_in(signal) is None
    assert count_in(strokes(np.full(3000, 1.0)), hop=150) is None, "the windows left samples out"


def test_two_slow_strokes_are_not_counted_by_their_overtone():
    assert count_in(strokes(np.full(450, 0.5))) is None


def shaking(amplitude):
    return amplitude[:, None] * [1, 0.5, 0.7] + noise(len(amplitude)) / 100


TIMES = np.arange(4000) / 100


@pytest.mark.parametrize("hertz", [6.5, 9.8, 12.1, 19.3, 21.5, 41])
def test_a_steady_hum_has_no_count(hertz):
    angles = 2 * np.pi * hertz * TIMES
    assert count_in(shaking(0.08 * np.sin(angles) + 0.03 * np.sin(2 * angles))) is None


@pytest.mark.parametrize("size", [np.exp(-(TIMES % 0.8) / 0.03), 0.3 * (TIMES % 0.8 < 0.4)])
def test_strokes_that_show_only_as_vibration_are_counted_through_a_hum(size):
    hum = 0.05 * np.sin(2 * np.pi * 19.3 * TIMES)
    assert count_in(shaking(size * np.sin(2 * np.pi * 31 * TIMES) + hum)) == pytest.approx(
        50, abs=1
    )
