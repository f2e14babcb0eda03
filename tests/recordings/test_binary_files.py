"""Arrays, sound and saved ports. Values are made up."""

import io
import resource
import struct
import wave
import zlib

import numpy as np
import pytest
from scipy.io import savemat, wavfile

from export.datasets.binary import read_arrays
from tests.support.cli import fieldelm
from tests.support.files import MOTION, frames, inspect, only_signal, read_text, write_files
from tests.support.wires import CAMERA, IMU, decode, rows, some_values, speak

XYZ = ("ax", "ay", "az")


def saved(save, *arguments, **arrays):
    save(file := io.BytesIO(), *arguments, **arrays)
    return file.getvalue()


def wav_of_24_bits(file, values):
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 3, 12_000, 0, "NONE", ""))
        sound.writeframes(
            b"".join(int(x * 2**23).to_bytes(3, "little", signed=True) for x in values)
        )


SMALL = (MOTION / 16 * 128).round() / 128
BEARING = {"X097_DE_time": SMALL[:, :1], "X097_FE_time": SMALL[:, 1:2], "fs": 12_000, "note": "x"}
ARRAYS = {
    "float.wav": (saved(wavfile.write, 12_000, SMALL.astype("f4")), XYZ),
    "16.wav": (saved(wavfile.write, 12_000, (SMALL * 2**15).astype("i2")), XYZ),
    "8.wav": (saved(wavfile.write, 12_000, (SMALL * 128 + 128).astype("u1")), XYZ),
    "24.wav": (saved(wav_of_24_bits, SMALL[:, 0]), ("c0",)),
    "flat.mat": (saved(savemat, BEARING), ("de", "fe")),
    "nested.mat": (saved(savemat, {"bearing": {"sr": 12_000, "gs": SMALL[:, 0]}}), ("gs",)),
    "rows.npy": (saved(np.save, SMALL), XYZ),
    "columns.npy": (saved(np.save, SMALL.T), XYZ),
    "named.npz": (saved(np.savez, t=np.arange(60) / 12_000, data=SMALL), XYZ),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_vibration_in_a_file_of_arrays(tmp_path, name):
    data, channels = ARRAYS[name]
    rate = 12_000.0 if name.endswith(".npy") else None
    signal = only_signal(read_text(tmp_path, data, name, rate=rate, read_arrays=read_arrays))
    assert (signal.layout.channels, round(signal.rate_hz)) == (channels, 12_000)
    np.testing.assert_array_equal(signal.values, SMALL[:, : len(channels)])


@pytest.mark.parametrize("name", ARRAYS)
def test_a_cut_file_of_arrays_is_refused(tmp_path, name):
    path = write_files(tmp_path, {name: ARRAYS[name][0][:30]}) / name
    assert "no readable" in inspect(path)["error"]


@pytest.mark.parametrize(
    ("variables", "options", "rate_hz", "note"),
    [
        ({"rate": 25, "sr": 48_828}, (), 48_828, None),
        ({"freq": 25, "SamplingRate": 800}, (), 800, None),
        ({"rate": 25}, (), 25, "its variable 'rate' gives 25 Hz"),
        ({"rate": 25}, ("--rate", 800), 800, None),
        ({"fs": 100, "sr": 800}, (), None, "fs and sr give different rates"),
    ],
)
def test_a_shafts_speed_is_not_the_rate(tmp_path, variables, options, rate_hz, note):
    write_files(tmp_path, {"a.mat": saved(savemat, {"bearing": {**variables, "gs": SMALL[:, 0]}})})
    summary = inspect(tmp_path / "a.mat", *options)
    assert summary["sensors"][0]["rate_hz"] == rate_hz
    assert note in summary["notes"][0] if note else not summary["notes"]


@pytest.mark.parametrize(
    ("saved_as", "shape"),
    [((8, 8), (8, 8)), ((32, 24), (32, 24)), ((24, 32, 1), (24, 32)), ((768,), (24, 32))],
)
def test_an_array_of_one_picture_is_one_frame(tmp_path, saved_as, shape):
    pixels = frames(1, shape[0] * shape[1])
    data = saved(np.save, pixels.reshape(saved_as))
    [sensor] = inspect(write_files(tmp_path, {"a.npy": data}) / "a.npy")["sensors"]
    assert (sensor["shape"], sensor["samples"], sensor["first"]) == ([*shape], 1, [*pixels[0]])


@pytest.mark.parametrize(
    ("wire", "layout"),
    [("witmotion", IMU), ("witmotion-ble", IMU), ("gy-mcu90640", CAMERA), ("framed", IMU)],
)
def test_a_saved_port_reads_as_the_port_does(tmp_path, wire, layout):
    data = b"".join(speak(wire, layout, some_values(layout, 40)))
    runs, signal = decode(wire, data), only_signal(read_text(tmp_path, data, "a.bin", rate=100.0))
    assert (signal.layout, signal.values.tolist()) == (runs[0].layout, rows(runs))
    assert (len(signal), signal.rate_hz) == (40, pytest.approx(100))


def test_a_witmotion_card_is_timed_across_new_year(tmp_path):
    stamps = [(25, 12, 31, 23, 59, 59, ms) for ms in range(900, 1000, 10)]
    stamps += [(26, 1, 1, 0, 0, 0, ms) for ms in range(0, 400, 10)]
    data = b"".join(struct.pack("<2s9h6BH", b"Ua", 0, 0, 2048, *[0] * 6, *x) for x in stamps)
    signal = only_signal(read_text(tmp_path, data, "WIT1.TXT"))
    assert signal.values.tolist() == [[0, 0, 1, 0, 0, 0]] * 50
    np.testing.assert_allclose(signal.times, np.arange(50) / 100, atol=1e-6)


def write_oversize(path):
    if path.suffix == ".npz":
        np.savez_compressed(path, samples=np.zeros(40_000_000, np.int8))
    elif path.suffix == ".mat":  # an element that unpacks to 300 MB
        packer = zlib.compressobj(1)
        packed = b"".join(packer.compress(bytes(10**6)) for _ in range(300)) + packer.flush()
        path.write_bytes(saved(savemat, {}) + struct.pack("<2I", 15, len(packed)) + packed)
    else:
        wavfile.write(path, 48_000, np.zeros(40_000_000, np.uint8))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.npz", "a.mat", "a.wav"])
def test_an_oversize_file_is_refused_within_3_gb(tmp_path, name):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2)

    write_oversize(tmp_path / name)
    done = fieldelm("inspect", tmp_path / name, exit_code=1, preexec_fn=cap)
    assert "over 32,000,000 values" in done.stderr
