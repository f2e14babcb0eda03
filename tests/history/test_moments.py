"""The history's state machines, fed made-up results."""

import numpy as np
import pytest
from msgspec.structs import replace

from edge.contract import WindowSpec
from edge.engine.results import Alarm, Event, Outage, Window
from edge.history.moments import Chooser
from edge.history.writer import Arrivals, LogWriter

SPEC = WindowSpec("fixed", 1.0, 0.25)
ALARM = Alarm("start", 12.0, start=10.0, end=None, peak=3.0, change="louder")


def window(time, lead=1.0, **fields):
    sure = Window(float(time), "a", 1.0, False, {"a": lead, "b": 1 - lead}, 0.0, [])
    return replace(sure, **fields)


def feed(chooser, start, end, **fields):
    times = np.arange(start, end, SPEC.hop_s) + SPEC.hop_s
    return [moment for time in times for moment in chooser.add_window(window(time, **fields))]


def test_a_sure_stream_has_no_moment_and_a_torn_one_has():
    chooser = Chooser(SPEC)
    assert feed(chooser, 1, 20) == []
    moments = feed(chooser, 20, 23, lead=0.5) + feed(chooser, 23, 30)
    assert [moment.reason for moment in moments] == ["unsure"]
    assert 19 <= moments[0].start < moments[0].end <= 23.5


def test_a_lasting_alarm_is_cut_from_its_middle_and_again_each_minute_and_after_a_rise():
    chooser = Chooser(SPEC)
    chooser.add_span(ALARM)
    first, second = feed(chooser, 12, 100, anomaly=3.0, faults=["clipping"])
    assert (first.reason, first.change, first.began) == ("alarm", "louder", 10.0)
    assert (first.start, first.end, second.start) == (12.5, 22.5, 72.5)
    chooser.add_span(replace(ALARM, phase="rise", time=100.0, change="much louder"))
    [risen] = feed(chooser, 100, 120)
    assert (risen.change, risen.start >= 100) == ("much louder", True)


def test_a_short_event_is_cut_at_its_end_unless_an_alarm_asks_the_same():
    start = Event("start", 3.0, "a", 2.0, None, 1.0)
    for alarms, count in (([], 1), ([ALARM], 0)):
        chooser = Chooser(SPEC)
        for span in (*alarms, start):
            chooser.add_span(span)
        assert len(chooser.add_span(replace(start, phase="end", end=5.0))) == count


@pytest.mark.parametrize(("late_s", "speed"), [(0, 1), (72, 1), (5, 10)])
def test_a_time_of_the_stream_is_placed_when_it_arrived(late_s, speed):
    arrivals = Arrivals()
    for time in np.arange(1, 100, 0.25):
        arrivals.note(time, late_s + time / speed)
    for time in (1.0, 33.3, 99.0):
        assert arrivals.elapsed_at(time) == pytest.approx(late_s + time / speed)
    assert arrivals.elapsed_at(0.0) == pytest.approx(late_s, abs=1)


def test_a_sensor_that_is_absent_at_the_start_is_out_for_all_that_time():
    writer, start = LogWriter(), Outage("start", 0.0, "accel", 0.0, None, "silent")
    writer.add([start], [], SPEC.hop_s, 20.0)
    writer.add([replace(start, phase="end", time=0.1, end=0.0)], [], SPEC.hop_s, 72.1)
    writer.add([window(1.0)], [], SPEC.hop_s, 73.0)
    writer.add([Event("start", 1.5, "a", 0.0, None, 1.0)], [], SPEC.hop_s, 73.5)
    rows = {row.type: row for row in writer.unwritten(74.0)}
    assert (rows["outage"].start, rows["outage"].details["seconds"]) == (0, pytest.approx(72))
    assert rows["event"].start == pytest.approx(72)
