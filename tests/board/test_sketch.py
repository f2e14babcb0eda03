"""The compiled firmware, on an emulated Uno with mock sensors, read by the real decoder."""

import re
import subprocess
from contextlib import closing

import numpy as np
import pytest

from firmware_bridge.board.arduino import BOARDS, debian_tools, write_sketch
from firmware_bridge.layout import MOTION_CHANNELS, Layout, pixel_names
from firmware_bridge.wire.framed import FramedDecoder
from tests.support.needs import need_program
from tests.support.ports import Rig
from tests.support.uno import emulated_uno

ACCELERATION_G = [0.5, -0.25, 1.0]
BOTH = "0:mpu6050:68 0:amg8833:69"


def built(folder, board="uno", vibration=False):
    need_program("arduino-builder", "arduino-builder")
    sketch, out = write_sketch(folder, vibration), folder / "out"
    out.mkdir()
    subprocess.run(debian_tools(BOARDS[board], sketch, out, "")[0], check=True, timeout=240)
    return out / "fieldelm_board.ino"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return built(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def vibration(tmp_path_factory):
    return built(tmp_path_factory.mktemp("vibration"), vibration=True)


class Heard:
    def __init__(self, wire):
        decoder = FramedDecoder()
        runs = decoder.feed(wire)
        self.wire, self.problems = wire, decoder.problems
        self.accel = [run for run in runs if run.stream == "accel"]
        self.thermal = [run for run in runs if run.stream == "thermal"]
        # Whatever went wrong on the way, no wrong value may be sent.
        for run in self.accel:
            assert np.abs(run.values[:, :3] - ACCELERATION_G).max() < 0.01
        for run in self.thermal:
            assert (run.values[:, 1:63] == np.arange(1, 63)).all()


@pytest.fixture(scope="module")
def listen(emulator, request):
    def run(script, send=b"", mode="build"):
        with emulated_uno(emulator, f"{request.getfixturevalue(mode)}.hex", script) as uno:
            uno.start()
            return Heard(uno.read_to_the_end(send))

    return run


@pytest.fixture(scope="module")
def healthy(listen):
    return listen(f"{BOTH} 1.6:stop")


def test_motion_arrives_at_100_hz_in_its_units(healthy):
    [run] = healthy.accel
    assert run.layout == Layout(MOTION_CHANNELS, None, "g", "deg/s")
    assert (run.rate_hz, len(run.times) > 130) == (100, True)
    np.testing.assert_allclose(np.diff(run.times), 0.01)
    np.testing.assert_allclose(run.values[:, 3:].mean(axis=0), [10, 0, -200], atol=0.5)


def test_frames_arrive_ten_a_second_on_the_same_clock(healthy):
    [run] = healthy.thermal
    assert run.layout == Layout(pixel_names(64), (8, 8), "degC")
    assert (run.rate_hz, len(run.times) > 10) == (10, True)
    np.testing.assert_allclose(np.diff(run.times), 0.1)
    assert np.isin(run.times, healthy.accel[0].times).all()


def test_frost_reads_below_zero_in_the_pixels_and_the_thermistor(healthy):
    assert (healthy.thermal[0].values[:, 0] == -5.25).all()
    assert "itself is at -5.25 °C" in healthy.problems["thermal"]


def test_modem_commands_change_nothing(listen, healthy):
    probed = listen(f"{BOTH} 0.8:stop", send=b"AT\rAT+GCAP\r\x7e\x00\x78\xf0\x7e" * 100)
    assert len(probed.wire) > 2000
    assert healthy.wire.startswith(probed.wire)


@pytest.mark.parametrize(
    ("sensors", "channels"),
    [
        ("0:adxl345:53 0:amg8833:68", 3),
        ("0:adxl345:1d 0:amg8833:69", 3),
        ("0:mpu6500:69 0:amg8833:68", 6),
    ],
)
def test_other_chips_and_addresses_are_found(listen, sensors, channels):
    heard = listen(f"{sensors} 0.55:stop")
    assert [run.layout.channels for run in heard.accel] == [MOTION_CHANNELS[:channels]]
    assert len(heard.thermal) == 1


def test_a_missing_sensor_is_named_while_the_other_streams(listen):
    heard = listen("0:mpu6050:68 0.7:stop")
    assert list(heard.problems) == ["thermal"]
    assert "finds no thermal sensor" in heard.problems["thermal"]
    assert (len(heard.accel), heard.thermal) == (1, [])


def test_a_replugged_sensor_resumes_and_its_losses_are_counted(listen):
    heard = listen(f"{BOTH} 0.45:unplug:68 0.7:mpu6050:68 1.3:stop")
    before, after = heard.accel
    assert after.lost == round((after.times[0] - before.times[-1]) * 100) - 1
    assert "accel" not in heard.problems
    assert [run.lost for run in heard.thermal] == [0]


@pytest.mark.parametrize("chip", ["mpu6050:68", "adxl345:53"])
def test_a_sensor_that_lost_power_for_a_moment_is_started_again(listen, chip):
    _, after = listen(f"0:{chip} 0.35:{chip} 0.8:stop").accel
    assert after.times[-1] > 0.75


def test_a_sensor_that_holds_the_bus_costs_one_sample(listen):
    heard = listen(f"{BOTH} 0.555:stick:8 0.8:stop")
    assert [run.lost for run in heard.accel] == [0, 1]
    assert heard.thermal[-1].times[-1] > 0.65


def test_a_shorted_bus_is_reported_and_survived(listen):
    heard = listen(f"{BOTH} 0.45:short 0.7:mend 1.5:stop")
    assert heard.wire.count(b'"fault":"bus stuck"') >= 1
    assert heard.accel[-1].times[-1] > 1.4
    assert heard.thermal[-1].times[-1] > 1.3
    assert "accel" not in heard.problems


def test_a_frozen_sensor_is_reset(listen):
    frozen, after = listen("0:mpu6050:68 0.3:freeze:68 2.7:stop").accel
    assert np.ptp(frozen.values[-150:, 0]) == 0 < np.ptp(after.values[:, 0])


def test_the_stream_is_even_while_the_clock_wraps(listen, build):
    symbols = subprocess.check_output(["avr-nm", f"{build}.elf"], text=True, timeout=120)
    counter = re.search(r"(\w{4}) . timer0_overflow_count", symbols)[1]
    [run] = listen(f"0:mpu6050:68 0.002:age:{counter} 1.3:stop").accel
    assert run.times[0] < 2**32 / 1e6 < run.times[-1]
    np.testing.assert_allclose(np.diff(run.times), 0.01)


def sample_numbers(run, counts_per_g):
    """The number, modulo 27, that the mock chip wrote into each sample's noise."""
    return np.rint((run.values - ACCELERATION_G) * counts_per_g) @ [1, 3, 9]


@pytest.mark.parametrize("seconds", [1.5, pytest.param(15, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("chip", "rate_hz", "counts_per_g"),
    [("mpu6050:68", 1000, 2048), ("mpu6500:68", 1000, 2048), ("adxl345:53", 800, 256)],
)
def test_vibration_mode_loses_no_sample_beside_frames(listen, chip, rate_hz, counts_per_g, seconds):
    heard = listen(f"0:{chip} 0:amg8833:69 {seconds}:stop", mode="vibration")
    [run], [frames] = heard.accel, heard.thermal
    assert (run.layout, run.rate_hz) == (Layout(MOTION_CHANNELS[:3], None, "g"), rate_hz)
    assert len(run.times) > 1.02 * rate_hz * (seconds - 0.35)
    np.testing.assert_array_equal(sample_numbers(run, counts_per_g), np.arange(len(run.times)) % 27)
    np.testing.assert_allclose(np.diff(run.times), 1 / rate_hz)
    assert len(frames.times) >= 10 * (seconds - 0.5)
    assert len(heard.wire) / seconds < 11_520  # what 115200 baud carries


@pytest.mark.parametrize("chip", ["mpu6050:68", "adxl345:53"])
@pytest.mark.parametrize("fault", ["stick:8", "flood:{address}", "{chip}"])
def test_vibration_mode_counts_what_a_fault_cost(listen, chip, fault):
    fault = fault.format(chip=chip, address=chip[-2:])
    before, after = listen(f"0:{chip} 0.405:{fault} 0.9:stop", mode="vibration").accel
    assert after.lost == round((after.times[0] - before.times[-1]) * after.rate_hz) - 1 > 0
    assert after.times[-1] == pytest.approx(0.9, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("board", sorted(BOARDS.keys() - {"uno"}))
def test_the_sketch_builds_for_every_board_that_is_supported(tmp_path, board):
    assert built(tmp_path, board, vibration=True).with_suffix(".ino.hex").stat().st_size > 10_000


def test_the_board_is_found_with_no_settings(healthy, tmp_path, monkeypatch):
    monkeypatch.setenv("FIELDELM_PORTS", str(tmp_path / "tty*"))
    with closing(Rig(tmp_path)) as rig:
        board = rig.board()
        rig.open()
        rig.stream(2, (100, lambda n: board.send(healthy.wire[45 * n : 45 * (n + 1)])))
        assert (rig.health("accel").format, rig.health("thermal").format) == ("framed", "framed")
        np.testing.assert_array_equal(rig.values("accel"), healthy.accel[0].values)
        np.testing.assert_array_equal(rig.values("thermal"), healthy.thermal[0].values)
