"""The sensor program: under real MicroPython on a simulated board, and under Python as on a Pi."""

import os
import select
import shlex
import shutil
import struct
import subprocess
import sys
import threading
import tty
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from edge.recordings import read_recordings
from firmware_bridge.board.install import install_program
from firmware_bridge.wire.framed import FramedDecoder
from firmware_bridge.wire.mlx90640 import Calibration
from tests.board.pins.mock_chips import Mlx90640, mlx90640_memories
from tests.support.cli import fieldelm, fieldelm_json
from tests.support.needs import missing

PINS = Path(__file__).with_name("pins")
CAMERA, MPU, ADXL, LIS = "33:Mlx90640", "68:Mpu6050", "53:Adxl345", "18:Lis3dh"


def micropython():
    return shutil.which("micropython") or missing("needs micropython, which conda-forge has")


def fast(*chips):
    return " ".join(f"0:plug:fast:{chip}" for chip in chips)


@pytest.fixture
def listen(tmp_path):
    def run(seconds, steps, vibration=False, from_byte=0):
        folder = install_program(tmp_path, "pico", None, vibration).sketch
        # The heap is a Pico W's, doubled as this computer's words are twice as long.
        command = [micropython(), "-X", "heapsize=360k", PINS / "mock_board.py", str(seconds)]
        done = subprocess.run(
            [*command, *steps.split()], cwd=folder, capture_output=True, timeout=200
        )
        assert (done.returncode, done.stderr) == (0, b"reset in 10000 ms\n")
        decoder, wire = FramedDecoder(), done.stdout[from_byte:]
        runs = decoder.feed(wire)
        streams = {x: [run for run in runs if run.stream == x] for x in ("accel", "thermal")}
        streams["temperature"] = [run for run in runs if run.stream == "temperature"]
        return SimpleNamespace(**streams, problems=decoder.problems, wire=wire)

    return run


def power_at(hz, run, axis, last_s=4):
    """The share of the simulated tone's power that shows at this frequency."""
    kept = run.times > run.times[-1] - last_s
    times, values = run.times[kept], run.values[kept, axis]
    taper = np.hanning(len(times))
    near = np.linspace(hz - 0.1, hz + 0.1, 21)[:, None]
    sums = (np.exp(2j * np.pi * near * times) * values * taper).sum(axis=1)
    return (2 * abs(sums).max() / taper.sum() / 0.5) ** 2


@pytest.mark.parametrize("chip", [MPU, "69:Mpu6500", ADXL, LIS])
def test_beside_a_camera_25_hz_keeps_its_power_and_120_hz_does_not_show(listen, chip):
    heard = listen(6, f"{fast(chip, CAMERA)} 0:plug:wire:28:41.5")
    [motion], [frames], [warmth] = heard.accel, heard.thermal, heard.temperature
    assert (motion.rate_hz, motion.layout.unit, heard.problems) == (100, "g", {})
    assert 0.95 < power_at(25, motion, 0) < 1.02
    assert max(power_at(20, motion, 1), power_at(17, motion, 0)) < 1e-4
    assert motion.values[:, 2] == pytest.approx(1, abs=0.01)
    if "Mpu" in chip:
        assert motion.values[-1, 3:] == pytest.approx([10, 0, -200], abs=0.5)
    assert (frames.layout.shape, len(frames.times) >= 20) == ((24, 32), True)
    assert (np.nanargmax(frames.values, axis=1) == Mlx90640.WARM).all()
    assert np.flatnonzero(np.isnan(frames.values[0])).tolist() == [Mlx90640.BROKEN]
    assert (warmth.layout.is_thermometer, set(warmth.values[:, 0])) == (True, {41.5})
    assert np.diff(warmth.times) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("chip", "rate_hz"), [(MPU, 1000), ("68:Mpu6500", 1000), (ADXL, 800), (LIS, 400)]
)
def test_vibration_mode_loses_nothing_beside_a_camera(listen, chip, rate_hz):
    heard = listen(5, fast(chip, CAMERA), vibration=True)
    [motion], [frames] = heard.accel, heard.thermal
    assert (motion.rate_hz, len(motion.times) > 4.4 * rate_hz) == (rate_hz, True)
    assert power_at(120, motion, 1) > 0.7
    assert len(frames.times) >= 3


@pytest.mark.parametrize("slope", [0.92, 1.08])
def test_a_chip_whose_own_clock_is_off_is_timed_by_the_boards(listen, slope):
    [motion] = listen(12, fast(f"{LIS}:{slope}")).accel
    assert motion.rate_hz == pytest.approx(100 * slope, rel=0.005)
    assert power_at(25, motion, 0, last_s=2) > 0.9


def test_the_other_chips_are_read_and_a_clock_chip_is_left_alone(listen):
    heard = listen(2.2, f"{fast('68:Ds3231', '69:Amg8833')} 0:plug:slow:5a:Mlx90614")
    [frames], [warmth] = heard.thermal, heard.temperature
    assert frames.values[-1].tolist() == [-5.25] + [25] * 63
    assert np.diff(frames.times) == pytest.approx(0.1, abs=0.01)
    assert warmth.values == pytest.approx(28.01, abs=0.001)
    assert "finds no accel sensor" in heard.problems["accel"]
    assert listen(1.2, fast("68:Ds3231")).thermal == []


def test_a_thermometer_on_too_fast_a_bus_gives_its_cause_and_no_reading(listen):
    heard = listen(2.7, fast("5a:Mlx90614"))
    assert (heard.temperature, "100 kHz" in heard.problems["temperature"]) == ([], True)


@pytest.mark.parametrize("chip", [MPU, ADXL, LIS])
@pytest.mark.parametrize(
    "fault",
    ["1:stall:0.3", "1:stick", "1:plug:fast:{chip}", "1:unplug:fast:{at} 2:plug:fast:{chip}"],
    ids=["overflow", "stuck bus", "power dip", "replug"],
)
def test_a_fault_costs_only_samples_that_are_counted(listen, chip, fault):
    heard = listen(5, f"{fast(chip)} {fault.format(chip=chip, at=chip[:2])}")
    before, after = heard.accel
    assert after.lost == round((after.times[0] - before.times[-1]) * 100) - 1 > 0
    assert after.times[-1] == pytest.approx(5, abs=0.25)
    assert np.vstack([before.values, after.values])[:, 2] == pytest.approx(1, abs=0.01)
    assert "accel" not in heard.problems


def test_a_reader_that_comes_late_gets_the_cameras_calibration(listen):
    [frames] = listen(4, fast(MPU, CAMERA), from_byte=15_000).thermal
    assert 20 < np.nanmedian(frames.values) < 45


@pytest.mark.parametrize("seed", range(4))
def test_temperatures_agree_with_adafruits_driver(monkeypatch, seed):
    for name in ("busio", "digitalio", "micropython"):  # it imports these, and needs none
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(I2C=0, const=int))
    import adafruit_mlx90640

    random, (eeprom, ram) = np.random.default_rng(seed), mlx90640_memories()
    eeprom |= {at: random.integers(65536) for at in (*range(18, 32), *range(34, 48))}
    eeprom |= {64 + pixel: random.integers(1, 32768) * 2 for pixel in range(768)}
    eeprom |= {16: 0x4210, 17: 0xFFBB, 32: 0x79A6 & 0xF443, 50: 0x5952, 52: 0x5454 + seed}
    eeprom |= {54: 0x5354, 55: 0x4A60, 56: 0x2363, 57: 0xE446, 58: 0xFBB5, 59: 0x044B}
    eeprom |= {60: 0xF000 + 10 * seed, 61: 0x9797, 62: 0xA0B7, 63: 0x2889}
    ram |= dict(enumerate(random.integers(-300, 20_000, 768) % 65536))
    ram |= {776: 0xFFCA, 808: 0xFFC8, 778: 0x1881, 800: 1711 - 40 * seed, 810: 0xCCC5 - 300 * seed}
    words = {0x2400 + at: word for at, word in eeprom.items()}
    words |= {0x400 + at: word for at, word in ram.items()} | {0x800D: 0x1901}
    statuses = iter([8, 0, 9, 1])

    def memory(first, count=832):
        found = (
            [next(statuses)] if first == 0x8000 else [words.get(first + n, 0) for n in range(count)]
        )
        return struct.pack(f">{count}H", *found)

    def read_words(_, first, into, end=None):
        count = end or len(into)
        into[:count] = struct.unpack(f">{count}H", memory(first, count))

    class Reference(adafruit_mlx90640.MLX90640):
        _I2CReadWords, _I2CWriteWord = read_words, lambda *_: None

    expected = [0.0] * 768
    bus = SimpleNamespace(try_lock=lambda: True, unlock=lambda: None, writeto=lambda *_: None)
    Reference(bus).getFrame(expected)
    assert min(expected) < 30 and max(expected) > 330
    assert Calibration(memory(0x2400)).temperatures(memory(0x400)) == pytest.approx(
        expected, abs=0.1
    )


def test_on_a_pi_every_chip_is_recorded_with_its_unit(tmp_path):
    (tmp_path / "bus").touch()
    (tmp_path / "28-01").mkdir()
    (tmp_path / "28-01/temperature").write_text("41500\n")
    program = shlex.join([sys.executable, str(PINS / "mock_linux.py"), "--bus", "bus"])
    sensors = [f"--sensor={name}=exec:{program}" for name in ("accel", "thermal", "temperature")]
    fieldelm("record", *sensors, "--label=a", "--seconds=2", "--out=data", cwd=tmp_path)
    [recording] = read_recordings(tmp_path / "data")
    motion, frames, warmth = (recording.signals[x] for x in ("accel", "thermal", "temperature"))
    assert (motion.layout.unit, frames.layout.unit, warmth.layout.unit) == ("g", "degC", "degC")
    assert motion.values[:, 2] == pytest.approx(1, abs=0.01)
    assert (np.nanargmax(frames.values[-1]), warmth.values[-1, 0]) == (Mlx90640.WARM, 41.5)


def test_a_pi_with_its_bus_off_says_how_to_turn_it_on(tmp_path):
    sensor = f"--sensor=accel=exec:fieldelm-sensors --bus {tmp_path}/i2c-1"
    done = fieldelm("doctor", sensor, "--state", tmp_path, exit_code=1)
    assert "--i2c" in done.stdout


@contextmanager
def board_with_micropython(files):
    """A port to MicroPython's prompt. A soft reset ends this build, so it is started again."""
    far_end, port = os.openpty()
    inner, terminal = os.openpty()
    for end in (port, terminal):
        tty.setraw(end)
    command, is_over = [micropython()], threading.Event()

    def start():
        return subprocess.Popen(
            command, stdin=terminal, stdout=terminal, stderr=terminal, cwd=files
        )

    def relay():
        interpreter = start()
        while not is_over.is_set():
            for end in select.select([far_end, inner], [], [], 0.05)[0]:
                os.write(inner if end == far_end else far_end, os.read(end, 4096))
            if interpreter.poll() is not None:
                os.write(far_end, b"MPY: soft reboot\r\n")
                interpreter = start()
                select.select([inner], [], [], 30)
                os.write(inner, b"\x01")
        interpreter.kill()
        interpreter.wait()

    thread = threading.Thread(target=relay)
    thread.start()
    try:
        select.select([port], [], [], 30)
        yield os.ttyname(port)
    finally:
        is_over.set()
        thread.join()
        for end in (far_end, port, inner, terminal):
            os.close(end)


def test_an_upload_keeps_the_boards_own_program_and_can_be_repeated(tmp_path):
    (files := tmp_path / "board").mkdir()
    (files / "main.py").write_text("# mine")
    with board_with_micropython(files) as port:
        for options in ([], ["--vibration"]):
            done = fieldelm_json(
                "firmware", "--board=pico", "--upload", port, *options, cwd=tmp_path
            )
    written = tmp_path / done["sketch"]
    for path in written.rglob("*.py"):
        assert (files / path.relative_to(written)).read_bytes() == path.read_bytes()
    assert "VIBRATION = True" in (files / "main.py").read_text()
    assert [path.read_text() for path in files.glob("main.old*")] == ["# mine"]
