from dataclasses import replace

import numpy as np
import pytest

from edge.contract import Contract, WindowSpec
from edge.inputs.clock import SampleClock
from firmware_bridge.wire.base import Samples
from tests.support.ports import MOTION, THERMAL, lines, pieces, spec
from tests.support.wires import ACCEL, some_values, speak


def test_a_given_rate_times_a_burst_at_once(rig):
    board = rig.board()
    rig.open(f"accel={board},rate=50,unit=g")
    rig.stream(0.04, lines(board, 10_000))
    np.testing.assert_array_equal(rig.times(), np.arange(400) / 50)
    assert rig.blocks[0].layout == replace(ACCEL, unit="g")


@pytest.mark.parametrize(
    ("wanted", "true_hz"), [(MOTION, 100), (MOTION, 98.6), (THERMAL, 8), (THERMAL, 8.1)]
)
def test_a_stream_near_the_models_rate_gets_exactly_that_rate(rig, wanted, true_hz):
    board = rig.board()
    rig.open(f"{wanted.name}={board}", wanted=[wanted])
    rig.stream(30, lines(board, true_hz, len(wanted.layout.channels)))
    numbers = rig.values(wanted.name)[:, 0]
    np.testing.assert_array_equal(numbers, np.arange(np.ceil(30 * true_hz)))
    np.testing.assert_array_equal(rig.times(wanted.name), numbers / wanted.rate_hz)
    assert rig.health(wanted.name).measured_rate_hz == pytest.approx(true_hz, rel=0.01)


@pytest.mark.parametrize("true_hz", [0.5, 2, 50, 96, 400])
def test_another_rate_is_measured(rig, true_hz):
    board = rig.board()
    rig.open(f"accel={board}", wanted=[MOTION])
    rig.stream(20, lines(board, true_hz))
    assert rig.blocks[-1].rate_hz == pytest.approx(true_hz, rel=0.02)
    assert rig.segments() == [20 * true_hz]
    assert (np.diff(rig.times()) > 0).all()


def test_a_measured_rate_is_refined_though_lines_arrive_unevenly(rig):
    board, random, sent = rig.board(), np.random.default_rng(0), 0
    rig.open(f"accel={board},rate=100")
    board.send(b"\n")
    for now in np.arange(0.25, 40, 0.25):
        due = int(110 * (now - random.uniform(0, 0.08)))
        board.send(b"1,2,3\n" * (due - sent))
        rig.poll(now)
        sent = due
    assert rig.health().rate_hz == pytest.approx(110, rel=0.002)


def test_a_board_that_restarts_on_opening_is_measured_from_its_first_sample(rig):
    board = rig.board()
    rig.open(f"accel={board}")
    rig.wait(2)
    board.send(b"Started\r\n")
    rig.stream(3, lines(board, 50))
    assert rig.segments() == [150]
    assert rig.health().rate_hz == pytest.approx(50, rel=0.01)


def test_stale_samples_from_before_the_restart_do_not_slow_the_rate(rig):
    board = rig.board()
    rig.open(f"accel={board}")
    rig.stream(0.08, lines(board, 50))
    rig.wait(2)
    rig.stream(3, lines(board, 50))
    assert rig.segments() == [4, 150]
    assert rig.health().rate_hz == pytest.approx(50, rel=0.01)


@pytest.mark.parametrize("true_hz", [70, 91, 110, 150])
def test_a_given_rate_that_is_steadily_contradicted_is_corrected(rig, true_hz):
    board = rig.board()
    rig.open(f"accel={board},rate=100")
    rig.stream(12, lines(board, true_hz))
    health = rig.health()
    assert (health.state, health.declared_rate_hz) == ("streaming", 100)
    assert health.rate_hz == pytest.approx(true_hz, rel=0.01)
    assert np.diff(rig.times()[-5 * true_hz :]) == pytest.approx(1 / true_hz, rel=0.01)
    assert "rate=" in health.problem


@pytest.mark.parametrize("true_hz", [98.6, 100, 101.5])
def test_a_given_rate_stands_through_uneven_delivery(rig, true_hz):
    board, random = rig.board(), np.random.default_rng(0)
    rig.open(f"accel={board},rate=100")
    board.send(b"\n")
    late_s = random.exponential(0.03, 500) + 0.5 * (np.arange(500) % 120 == 30)
    sent = np.maximum.accumulate((np.arange(500) * rig.poll_s - late_s).clip(0) * true_hz // 1)
    for count in np.diff(sent).astype(int):
        board.send(b"1,2,3\n" * count)
        rig.poll()
    assert ({block.rate_hz for block in rig.of()}, len(rig.segments())) == ({100}, 1)
    assert rig.health().problem is None


def test_snapshots_that_are_sent_slowly_keep_their_rate_but_a_slow_sensor_does_not(rig):
    board = rig.board()
    rig.open(f"accel={board},rate=1000")
    for _ in range(3):
        rig.wait(5)
        rig.stream(4, lines(board, 100))
    sensor = rig.engine.inputs.sensors["accel"]
    assert (rig.segments(), rig.health().rate_hz, rig.health().problem) == ([400] * 3, 1000, None)
    assert sensor.doubted_until < sensor.start
    rig.poll_s = 0.2
    rig.stream(60, lines(board, 100))
    assert rig.health().rate_hz == pytest.approx(100, rel=0.01)


def test_a_new_declared_rate_is_a_break():
    clock, runs = SampleClock(None), []
    for second, rate_hz in enumerate([100, 10, 100]):
        clock.add(ACCEL, Samples(np.ones((rate_hz, 3)), rate_hz=rate_hz))
        runs += clock.release(second)
    assert [(signal.seconds, after_break) for signal, after_break in runs] == [
        (pytest.approx(1), True)
    ] * 3


def test_a_stream_far_faster_than_its_rate_is_a_replay_only_on_a_virtual_port(rig):
    board = rig.board()
    rig.open(f"accel={board},rate=100")
    rig.stream(5, lines(board, 200))
    np.testing.assert_array_equal(rig.times(), np.arange(1000) / 100)
    assert rig.health().problem is None

    clock = SampleClock(given_hz=100)
    for poll in range(100):
        clock.add(ACCEL, Samples(np.ones((8, 3)), pace="real"))
        clock.release(poll * 0.04)
    assert clock.rate_hz == pytest.approx(200)


def stamped(board, rate_hz=100, is_sent=lambda number: True, ticks_a_second=1000):
    """Lines with the board's clock, and then their own number."""

    def send(number):
        line = b"%d,%d,1,1\n" % (5000 + number * ticks_a_second / rate_hz, number * (-1) ** number)
        board.send(b"\nmillis,ax,ay,az\n" * (number == 0) + line * bool(is_sent(number)))

    return rate_hz, send


@pytest.mark.parametrize("given", ["", ",rate=100", ",rate=60"])
def test_a_printed_clock_times_the_samples_and_counts_the_lost(rig, given):
    board, is_sent = rig.board(), np.random.default_rng(0).random(1000) > 0.05
    is_sent[:100] = is_sent[-1] = True
    rig.open(f"accel={board}{given}")
    rig.stream(10, stamped(board, is_sent=is_sent.__getitem__))
    numbers, times = abs(rig.values()[-500:, 0]), rig.times()[-500:]
    np.testing.assert_allclose(times - times[0], (numbers - numbers[0]) / 100, atol=1e-6)
    assert (rig.health().rate_hz, rig.health().lost) == (100, np.count_nonzero(~is_sent))


def test_a_pause_in_a_printed_clock_is_a_gap_and_no_loss(rig):
    board = rig.board()
    rig.open(f"accel={board}", wanted=[MOTION])
    rig.stream(9, stamped(board, is_sent=lambda number: number % 300 < 250))
    assert (rig.segments(), rig.health().lost, rig.health().rate_hz) == ([250] * 3, 0, 100)


def test_a_clock_in_another_unit_than_it_says_only_counts(rig):
    board = rig.board()
    rig.open(f"accel={board}", wanted=[MOTION])
    rig.stream(6, stamped(board, is_sent=lambda number: number != 400, ticks_a_second=1e6))
    np.testing.assert_allclose(rig.times(), abs(rig.values()[:, 0]) / 100)
    assert rig.health().lost == 1


def test_a_clock_too_coarse_for_each_line_still_shows_a_pause(rig):
    board = rig.board()
    rig.open(f"accel={board},rate=1250")
    rig.stream(2, stamped(board, 1250, is_sent=lambda number: not 1000 <= number < 1500))
    assert rig.segments() == [1000, 1000]


@pytest.mark.parametrize("stamp", [b"9008", b"999008", b"8", b"nan"])
def test_one_garbled_time_moves_no_other_sample(rig, stamp):
    board = rig.board()
    rig.open(f"accel={board}", wanted=[MOTION])
    rate_hz, send = stamped(board)
    rig.stream(8, (rate_hz, lambda n: board.send(stamp + b",0,1,1\n") if n == 500 else send(n)))
    assert (rig.health().rate_hz, len(rig.times())) == (100, pytest.approx(800, abs=1))
    assert (rig.segments()[-1], rig.times()[-1]) in [
        (299, pytest.approx(2.98)),
        (799, pytest.approx(7.99)),
    ]
    assert rig.engine.inputs.stream_time() <= 8 + 2 * 2 * MOTION.gap_s  # two breaks


def test_a_change_of_pace_is_followed(rig):
    board = rig.board()
    rig.open(f"accel={board}", wanted=[MOTION])
    rig.stream(10, lines(board, 100))
    rig.stream(12, lines(board, 50))
    assert rig.health().rate_hz == pytest.approx(50, rel=0.03)
    assert len(rig.segments()) > 1


def test_silence_shows_and_ends_the_segment(rig):
    board = rig.board()
    rig.open(f"accel={board},rate=100")
    rig.stream(3, lines(board))
    rig.wait(1)
    assert rig.health().state == "silent"
    rig.stream(1, lines(board))
    assert (rig.segments(), rig.times()[300], rig.health().state) == ([300, 100], 0, "streaming")


@pytest.mark.parametrize(("on_s", "is_watched"), [(1.5, False), (2.5, True)])
def test_a_stream_that_never_fills_a_window_says_so(rig, on_s, is_watched):
    board = rig.board()
    rig.open(f"accel={board},rate=100")
    rig.engine.expect(Contract((MOTION,), WindowSpec("fixed", 2, 1)))
    for _ in range(4):
        rig.wait(1.1)
        rig.stream(on_s, lines(board))
    assert ("nothing is watched" not in (rig.health().problem or "")) == is_watched
    assert ("stutter" not in rig.health().faults) == is_watched


def test_samples_that_were_only_delayed_leave_no_gap(rig):
    board = rig.board()
    rig.open(f"accel={board}", wanted=[MOTION])
    rig.stream(3, lines(board))
    rig.wait(1)
    board.send(b"1,2,3\n" * 104)
    rig.poll()
    assert rig.segments() == [404]


@pytest.mark.parametrize(("waiting", "segments"), [(1000, [1100]), (300, [100, 300])])
def test_a_long_stall_of_the_reader_is_a_gap_only_if_samples_are_missing(rig, waiting, segments):
    board = rig.board()
    rig.open(f"accel={board},rate=100")
    rig.stream(1, lines(board))
    rig.now += 10
    board.send(b"1,2,3\n" * waiting)
    rig.poll()
    assert rig.segments() == segments


def test_a_lost_line_keeps_its_place_in_time(rig):
    board = rig.board()
    rig.open(f"accel={board},rate=10")
    board.send(b"\n" + b"1,2,3\n" * 4 + b"1,2\n" + b"1,2,3\n")
    rig.poll()
    assert (rig.times().tolist(), rig.health().lost) == ([0, 0.1, 0.2, 0.3, 0.5], 1)


def test_a_stream_that_ends_while_it_is_measured_loses_nothing(rig):
    board = rig.board()
    rig.open(f"accel={board}", wanted=[MOTION])
    rig.stream(1, lines(board))
    assert (rig.blocks, rig.health().state) == ([], "listening")
    board.unplug()
    rig.poll()
    np.testing.assert_array_equal(rig.times(), np.arange(100) / 100)


def test_a_lone_burst_takes_the_models_rate(rig):
    board = rig.board()
    rig.open(f"accel={board}", wanted=[MOTION])
    rig.stream(0.04, lines(board, 5000))
    rig.wait(7)
    assert (rig.segments(), rig.health().rate_hz) == ([200], 100)
    assert rig.health().measured_rate_hz is None


def test_the_boards_clock_beats_arrival(rig):
    board = rig.board()
    rig.open(f"accel={board}")
    spoken = speak("framed", ACCEL, some_values(ACCEL, 100), rate_hz=50)
    del spoken[11:14]
    rig.stream(0.04, pieces(board.send, spoken, 97 / 0.04))
    np.testing.assert_allclose(rig.times(), np.delete(np.arange(100), [10, 11, 12]) / 50)
    assert (rig.segments(), rig.health().lost, rig.health().declared_rate_hz) == ([97], 3, 50)


@pytest.mark.parametrize("rate_hz", [2, 8, 100])
def test_slower_polling_changes_no_rate_and_makes_no_break(rig, rate_hz):
    board = rig.board()
    rig.open(f"accel={board}", wanted=[spec("accel", ACCEL, rate_hz)])
    rig.stream(6, lines(board, rate_hz))
    rig.poll_s = 0.08
    rig.stream(20, lines(board, rate_hz))
    assert {block.rate_hz for block in rig.of()} == {rate_hz}
    assert rig.segments() == [26 * rate_hz]
