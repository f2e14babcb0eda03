"""A wrong time base is never blamed on a (simulated) machine, and hides no fault."""

import numpy as np
import pytest

import fieldelm

HEALTHY_S, FAULTY_S = 40, 12


def machine(times, seed, gain=1.0):
    """It turns 12 times a second, and has two harmonics."""
    turns = 2 * np.pi * 12.0 * times[:, None] + np.arange(3)
    tones = 0.3 * np.sin(turns) + 0.15 * np.sin(2 * turns) + 0.05 * np.sin(3 * turns)
    return gain * tones + np.random.default_rng(seed).normal([0, 0, 1], 0.01, tones.shape)


@pytest.fixture(scope="module")
def watcher():
    takes = [machine(np.arange(3000) / 100, day) for day in range(3)]
    with pytest.warns(UserWarning, match="proves little"):
        return fieldelm.train(
            takes, ["healthy"] * 3, groups=range(3), rate=100, unit="g", score=False
        )


def at_random(times):
    return np.random.default_rng(0).random(len(times)) > 0.05


CASES = {  # the option, the true rate, which lines are sent, and what each begins with
    "91 Hz": (",rate=100", 91, None, ""),
    "103 Hz": (",rate=100", 103, None, ""),
    "110 Hz": (",rate=100", 110, None, ""),
    "150 Hz": (",rate=100", 150, None, ""),
    "lossy": (",rate=100", 100, at_random, ""),
    "lossy with no rate": ("", 100, at_random, ""),
    "lossy later": (",rate=100", 100, lambda times: at_random(times) | (times < 20), ""),
    "every twentieth lost": (",rate=100", 100, lambda times: np.rint(100 * times) % 20 != 7, ""),
    "lossy with a clock": ("", 100, at_random, "{ms},"),
    "lossy with a counter": (",rate=100", 100, at_random, "{number},"),
    "pauses with a clock": ("", 100, lambda times: times % 3.52 < 3.02, "{ms},"),
    "pauses with no clock": (",rate=100", 100, lambda times: times % 3.52 < 3.02, ""),
}


@pytest.mark.parametrize("true_hz", [98.5, 99.8, 100.2, 101])
def test_a_clocked_sensor_that_drifts_scores_as_it_did_in_training(watcher, true_hz):
    def score_at(rate_hz):
        times = np.arange(round(40 * rate_hz)) / rate_hz
        lines = watcher.stream().feed(machine(times, 9), times)
        return np.median([line.anomaly for line in lines if line.type == "window"])

    assert score_at(true_hz) < score_at(100) + 0.1  # a tenth of the limit


@pytest.mark.parametrize(("every", "told"), [(300, set()), (5, {"outage"})])
def test_samples_that_a_clock_shows_to_be_lost_are_not_blamed_on_the_machine(watcher, every, told):
    times = np.delete(np.arange(4000), slice(37, None, every)) / 100
    lines = watcher.stream().feed(machine(times, 9), times)
    assert {line.type for line in lines} - {"window", "event"} == told


@pytest.mark.parametrize("option", ["", ",rate=100"])
@pytest.mark.parametrize("burst_s", [1.2, 2.2, 4.5])
def test_a_stream_that_is_passed_on_in_bursts_is_watched_until_it_stops(
    rig, watcher, option, burst_s
):
    board, rig.poll_s, size = rig.board(), 0.1, round(100 * burst_s)
    rig.open(f"accel={board},unit=g{option}")
    rig.use(watcher)
    board.send(b"\n")
    values = machine(np.arange(9000) / 100, 9).round(2)

    def send(number):
        rows = values[number * size : (number + 1) * size]
        board.send("".join(",".join(map(str, row)) + "\n" for row in rows).encode())

    rig.stream(80, (1 / burst_s, send))
    assert rig.engine.condition().state == "well"
    assert [
        x for x in rig.results if x.type == "alarm" or (x.type != "window" and x.time > 40)
    ] == []
    rig.wait(3 + 2 * burst_s)
    assert (rig.results[-1].type, rig.results[-1].cause) == ("outage", "silent")


@pytest.mark.parametrize("case", CASES)
def test_a_healthy_machine_gives_no_alarm_and_a_faulty_one_does(rig, watcher, case):
    option, true_hz, chosen, prefix = CASES[case]
    times = np.arange((HEALTHY_S + FAULTY_S) * true_hz) / true_hz
    values = machine(times, 9, np.where(times < HEALTHY_S, 1.0, 3.0)[:, None])
    is_sent = chosen(times) if chosen else np.ones(len(times), bool)
    board, rig.poll_s = rig.board(), 0.125
    rig.open(f"accel={board},unit=g{option}")
    rig.use(watcher)
    board.send(b"\n")

    def send(number):
        start = prefix.format(ms=round(5000 + 1000 * times[number]), number=number)
        line = start + ",".join(f"{value:.4f}" for value in values[number])
        board.send(f"{line}\n".encode() * int(is_sent[number]))

    def alarms():
        return [result for result in rig.results if result.type == "alarm"]

    rig.stream(HEALTHY_S, (true_hz, send))
    assert alarms() == []
    assert rig.health().problem or rig.health().gaps  # status names the sensor
    rig.stream(FAULTY_S, (true_hz, lambda number: send(HEALTHY_S * true_hz + number)))
    assert alarms()[0].phase == "start"
