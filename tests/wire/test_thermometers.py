"""Point thermometers, in the words of their libraries' examples. All values are made up."""

import numpy as np
import pytest

from firmware_bridge.layout import ACCEL_CHANNELS, Layout
from firmware_bridge.sources.handshake import Handshake
from firmware_bridge.sources.settings import parse_sensor
from tests.support.files import MOTION, only_signal, read_text
from tests.support.wires import decode, rows

CELSIUS = Layout(("temperature",), unit="degC")
WARMTH = (40 + np.arange(60) / 4).tolist()  # as steady as a clock, but none
DALLAS = "Requesting temperatures...DONE\nTemperature for the device 1 (index 0) is: {c}\n"
SKETCHES = {
    "DS18B20, simple": DALLAS,
    "DS18B20, single": "Requesting temperatures...DONE\nTemp C: {c} Temp F: {f}\n",
    "DS18B20, OneWire": "ROM = 28 FF 4C 6 B3 16 4 E1\n  Chip = DS18B20\n"
    "  Data = 1 7A 1 4B 46 7F FF C 10 3C  CRC=3C\n"
    "  Temperature = {c} Celsius, {f} Fahrenheit\nNo more addresses.\n\n",
    "MLX90614": "Ambient = 21.50*C\tObject = {c}*C\nAmbient = 70.70*F\tObject = {f}*F\n\n",
    "MAX6675": "C = {c}\nF = {f}\n",
    "both scales on a line": "{c}°C  |  {f}°F\n",
    "a number and its unit": "{c} °C\n",
    "a sentence": "Temperature is {c} C\n",
}


def spoken(sketch, celsius, motion=()):
    return sketch.format(*motion, c=f"{celsius:.2f}", f=f"{celsius * 1.8 + 32:.2f}")


def streams(text):
    runs = decode("text", b"\n" + text.encode())
    return {name: [x for x in runs if x.stream == name] for name in ("", "accel", "temperature")}


@pytest.mark.parametrize("name", SKETCHES)
def test_a_thermometer_alone_is_one_channel_with_its_unit(tmp_path, name):
    text = "".join(spoken(SKETCHES[name], celsius) for celsius in WARMTH)
    runs = streams(text)[""]
    assert {run.layout for run in runs} == {CELSIUS}
    signal = read_text(tmp_path, text, "log.txt", rate=1.0).signals["temperature"]
    assert signal.layout == CELSIUS
    assert rows(runs) == signal.values.tolist() == [[celsius] for celsius in WARMTH]


@pytest.mark.parametrize("name", ["DS18B20, simple", "MLX90614", "MAX6675"])
@pytest.mark.parametrize("motion", ["{},{},{}\n", "X: {} Y: {} Z: {}\n"])
@pytest.mark.parametrize("every", [1, 7])
def test_a_thermometer_beside_an_accelerometer_is_a_sensor_of_its_own(
    tmp_path, name, motion, every
):
    sketches = [motion + SKETCHES[name] * (n % every == 0) for n in range(60)]
    text = "".join(map(spoken, sketches, WARMTH, MOTION))
    found, signals = streams(text), read_text(tmp_path, text, "log.txt", rate=50.0).signals
    assert rows(found[""] + found["accel"]) == signals["accel"].values.tolist() == MOTION.tolist()
    assert signals["accel"].layout.channels == ACCEL_CHANNELS
    assert {run.layout for run in found["temperature"]} == {signals["temperature"].layout, CELSIUS}
    assert signals["temperature"].rate_hz == pytest.approx(50 / every)
    for readings in (rows(found["temperature"]), signals["temperature"].values.tolist()):
        first = WARMTH.index(readings[0][0])
        assert np.ravel(readings).tolist() == WARMTH[first::every][: len(readings)]
        assert len(readings) >= 60 // every - 4


def test_a_thermometer_on_the_accelerometers_line():
    found = streams("".join(map(spoken, ["x:{} y:{} z:{} temp:{c} C\n"] * 60, WARMTH, MOTION)))
    assert (rows(found["accel"]), found["temperature"][0].layout) == (MOTION.tolist(), CELSIUS)
    assert np.ravel(rows(found["temperature"])).tolist() == WARMTH


def test_an_unplugged_probe_gives_no_reading(tmp_path):
    text = "".join(spoken(DALLAS, celsius) for celsius in [20] * 6 + [-127])
    signal = only_signal(read_text(tmp_path, text, "log.txt", rate=1.0))
    for values in (rows(streams(text)[""]), signal.values):
        np.testing.assert_array_equal(np.ravel(values), [20] * 6 + [np.nan])


def test_two_probes_are_two_channels():
    second = DALLAS.replace("1 (index 0)", "2 (index 1)")
    [run] = streams((spoken(DALLAS, 20) + spoken(second, 60)) * 9)[""]
    assert run.layout == Layout(("temperature1", "temperature2"), unit="degC")
    assert run.values.tolist() == [[20, 60]] * 9


def heard(text, rounds):
    """What a program that prints this once a minute gives each second, and its problem."""
    handshake = Handshake(parse_sensor("one=exec:sensor"))
    for second in range(60 * rounds):
        yield handshake.hear(b"" if second % 60 else text.encode(), second), handshake.problem


@pytest.mark.parametrize("name", SKETCHES)
def test_a_slow_thermometers_first_reading_is_not_held_back(name):
    seconds = list(heard(spoken(SKETCHES[name], 40.5), 3))
    assert [second for second, (runs, _) in enumerate(seconds) if runs] == [3, 60, 120]
    assert [rows(runs) for runs, _ in seconds if runs] == [[[40.5]]] * 3
    assert not any(problem for _, problem in seconds[:4])


@pytest.mark.parametrize(("line", "is_advised"), [("1,2,3\n", False), ("All is well\n", True)])
def test_slow_lines_that_look_like_samples_get_no_advice(line, is_advised):
    assert any(problem for _, problem in heard(line, 3)) == is_advised
