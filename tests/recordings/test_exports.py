"""What Edge Impulse, phyphox and Sensor Logger export."""

import json
import struct
import zipfile

import cbor2
import numpy as np
import pytest

from edge.recordings import ReadOptions, read_recording, read_recordings
from fieldelm import FieldelmError
from tests.support.files import (
    GYRO,
    MOTION,
    TIMES,
    impulse_sample,
    motion_csv,
    only_signal,
    read_text,
    table,
    write_files,
    write_zip,
)


def listed(path, category, **label):
    return {"path": path, "category": category, "label": {"type": "label", **label}}


def placed(recordings):
    return sorted((one.label or "", one.held_out, len(only_signal(one))) for one in recordings)


SEGMENTS = [
    {"startIndex": 0, "endIndex": 19, "label": "idle"},
    {"startIndex": 20, "endIndex": 59, "label": "wave"},
]
LISTED = [
    listed("training/a.json", "training", label="up and down"),
    listed("training/b.1.cbor", "training", type="multi-label", labels=SEGMENTS),
    listed("testing/c.csv", "testing", label="wave"),
    listed("testing/d.json", "testing", type="unlabeled"),
]
SAMPLES = {
    "training/a.json": impulse_sample(),
    "training/b.1.cbor": cbor2.dumps(impulse_sample()),
    "testing/c.csv": table("timestamp,accX,accY,accZ", np.arange(60) * 16, MOTION),
    "testing/d.json": impulse_sample(),
}
EXPECTED = [
    ("", True, 60),
    ("idle", False, 20),
    ("up and down", False, 60),
    ("wave", False, 40),
    ("wave", True, 60),
]


@pytest.mark.parametrize("packing", ["folder", "zip", "zip with a folder inside", "by line"])
def test_an_export_counts_each_sample_once(tmp_path, packing):
    in_training = [file | {"path": file["path"].split("/")[1]} for file in LISTED[:2]]
    files = SAMPLES | {"info.labels": {"files": LISTED}, "README.txt": "1 2 3\n4 5 6\n"}
    files["training/info.labels"] = {"version": 1, "files": in_training}
    if packing == "by line":
        items = [json.dumps({"__key": "files", "__item": file}) for file in LISTED]
        files["info.labels"] = "\n".join(['{"__ndjson":true,"version":1}', *items])
    if packing == "zip with a folder inside":
        files = {f"export/{name}": content for name, content in files.items()}
        files["__MACOSX/export/training/._a.json"] = b"\0\5\x16\7"
    path = (
        write_zip(tmp_path / "e.zip", files) if "zip" in packing else write_files(tmp_path, files)
    )
    recordings = read_recordings(path)
    assert placed(recordings) == EXPECTED
    assert all(only_signal(one).rate_hz == pytest.approx(62.5) for one in recordings)


def test_without_a_list_the_names_give_the_labels(tmp_path):
    names = ["training/wave.a.ingestion-1.s1", "training/wave.a.ingestion-1.s2", "testing/idle.b"]
    recordings = read_recordings(
        write_files(tmp_path, {f"{n}.json": impulse_sample() for n in names})
    )
    assert placed(recordings) == [("idle", True, 60), ("wave", False, 60), ("wave", False, 60)]
    assert recordings[1].group == recordings[2].group != recordings[0].group


def test_structured_labels_cut_a_file_unless_it_is_read_whole(tmp_path):
    labels = {"type": "structured-labels", "structuredLabels": {"mixed.json": SEGMENTS}}
    write_files(tmp_path, {"mixed.json": impulse_sample(), "structured_labels.labels": labels})
    _, wave = read_recordings(tmp_path / "mixed.json")
    np.testing.assert_array_equal(only_signal(wave).values, MOTION[20:])
    assert len(only_signal(read_recording(tmp_path / "mixed.json"))) == 60


def test_cbor_as_a_board_writes_it(tmp_path):
    """An array of unknown length, floats of each width, and erased flash after the end."""
    rows = b"\x83\xf9" + struct.pack(">e", 0.5) + b"\xfa" + struct.pack(">f", -1.25)
    rows += b"\xfb" + struct.pack(">d", 9.75) + b"\x83\x00\x01\x0a"
    empty = cbor2.dumps(impulse_sample(values=[]))
    data = empty[:-1] + b"\x9f" + rows + b"\xff" + b"\xff" * 9
    signal = only_signal(read_text(tmp_path, data, "wave.cbor"))
    assert signal.values.tolist() == [[0.5, -1.25, 9.75], [0, 1, 10]]


def test_every_listed_sensor_is_a_channel(tmp_path):
    flat = only_signal(read_text(tmp_path, impulse_sample([1, 2, 3], ["flex"], "N/A"), "a.json"))
    assert (flat.layout.channels, flat.values.tolist()) == (("flex",), [[1], [2], [3]])
    names = ["accX", "accY", "accZ", "magX", "magY", "magZ"]
    sample = impulse_sample(np.hstack([MOTION, GYRO]), names)
    channels = only_signal(read_text(tmp_path, sample, "a.json")).layout.channels
    assert channels == ("ax", "ay", "az", "magx", "magy", "magz")


def test_the_unit_that_edge_impulse_guessed_can_be_corrected(tmp_path):
    sample = impulse_sample(MOTION / 9.81)
    assert "looks like g, not m/s2" in read_text(tmp_path, sample, "a.json").notes[0]
    recording = read_text(tmp_path, sample, "a.json", unit="g")
    assert only_signal(recording).layout.unit == "g"
    assert recording.notes == ("--unit g replaces the m/s2 that the file states",)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": json.dumps(impulse_sample())[:-9]}, "not valid JSON"),
        ({"a.json": "[" * 100_000}, "not valid JSON"),
        ({"a.cbor": cbor2.dumps(impulse_sample())[:-9]}, "not valid CBOR"),
        ({"a.cbor": b"\x81" * 100_000}, "not valid CBOR"),
        ({"a.json": impulse_sample(MOTION[:, :2])}, "lists 3 sensors, but row 1"),
        ({"a.json": {"payload": {"interval_ms": 0}}}, "interval_ms"),
        ({"info.labels": {"files": [{}]}}, "info.labels: it is no Edge Impulse list"),
        (
            {
                "a.json": impulse_sample(MOTION[:50]),
                "info.labels": {"files": [listed("a.json", "training", labels=SEGMENTS)]},
            },
            "rows 20 to 59 as 'wave', but it has 50",
        ),
    ],
)
def test_a_damaged_export_is_refused(tmp_path, files, message):
    with pytest.raises(FieldelmError, match=message):
        read_recordings(write_files(tmp_path, files | {"b.json": impulse_sample()}))


def phyphox(name, unit, times, values):
    header = ['"Time (s)"', *(f'"{name}{axis} ({unit})"' for axis in "xyz")]
    return table(";".join(header), times, values, separator=";").replace(".", ",")


def sensor_logger(times, values):
    return table(
        "time,seconds_elapsed,z,y,x",
        17 * 10**17 + (times * 1e9).astype(int),
        times,
        values[:, ::-1],
    )


RAMP_TIMES = np.arange(130) / 100 - 0.005
RAMP = RAMP_TIMES[:, None] * [1, 2, 3]
PHONES = {
    "phyphox": {
        "Accelerometer.csv": phyphox("Acceleration ", "m/s^2", TIMES, MOTION),
        "Gyroscope.csv": phyphox("", "rad/s", RAMP_TIMES, RAMP),
        "Linear Acceleration.csv": phyphox("Linear Acceleration ", "m/s^2", TIMES, GYRO),
        "meta/time.csv": '"event";"experiment time"\n"START";0,0\n',
    },
    "sensor logger": {
        "Accelerometer.csv": sensor_logger(TIMES, MOTION - GYRO),
        "TotalAcceleration.csv": sensor_logger(TIMES, MOTION),
        "Gyroscope.csv": sensor_logger(RAMP_TIMES, RAMP),
        "Gravity.csv": sensor_logger(TIMES, GYRO),
        "Annotation.csv": "",
        "Metadata.csv": "version,device name\n3,phone\n",
    },
}


def check_six_axes(recording):
    signal = recording.signals["accel"]
    assert (signal.layout.unit, signal.layout.gyro_unit) == ("m/s2", "rad/s")
    np.testing.assert_array_equal(signal.values[:, :3], MOTION)
    np.testing.assert_allclose(signal.values[:, 3:], TIMES[:, None] * [1, 2, 3], atol=1e-6)


@pytest.mark.parametrize("app", PHONES)
def test_a_phone_export_is_one_take(tmp_path, app):
    write_zip(tmp_path / "walk/monday.zip", PHONES[app])
    write_files(tmp_path / "run/monday", PHONES[app])
    recordings = read_recordings(tmp_path)
    assert sorted(recording.label for recording in recordings) == ["run", "walk"]
    for recording in [*recordings, read_recording(tmp_path / "walk/monday.zip")]:
        check_six_axes(recording)
    alone = only_signal(read_recording(tmp_path / "run/monday/Gyroscope.csv"))
    assert alone.layout.channels == ("gx", "gy", "gz")


def test_sensor_loggers_json(tmp_path):
    def records(sensor, times, values):
        header, *rows = sensor_logger(times, values).splitlines()
        return [
            {"sensor": sensor, **dict(zip(header.split(","), row.split(","), strict=True))}
            for row in rows
        ]

    document = [*records("Gyroscope", RAMP_TIMES, RAMP), *records("Accelerometer", TIMES, MOTION)]
    check_six_axes(
        read_text(tmp_path, [*document, {"sensor": "Metadata", "version": "3"}], "a.json")
    )


def test_a_zip_bomb_is_refused_before_it_is_unpacked(tmp_path):
    with pytest.raises(FieldelmError, match=r"bomb.zip: it unpacks to 40 MB"):
        read_recordings(write_zip(tmp_path / "bomb.zip", {"a.csv": bytes(40_000_000)}))


def test_zips_nest_two_deep(tmp_path):
    inner = write_zip(tmp_path / "1.zip", {"a.csv": motion_csv()})
    middle = write_zip(
        tmp_path / "2.zip", dict.fromkeys(["run/1.zip", "up/2.zip"], inner.read_bytes())
    )
    assert [one.label for one in read_recordings(middle)] == ["run", "up"]
    with pytest.raises(FieldelmError, match="nest more than 2 deep"):
        read_recordings(write_zip(tmp_path / "3.zip", {"2.zip": middle.read_bytes()}))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(513_000_000)
    with pytest.raises(FieldelmError, match="over the limit of 512 MB"):
        read_recordings(tmp_path / "a.csv")


def test_a_zip_that_claims_over_2_gb_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", bytes(6_000_000))
        archive.getinfo("a.csv").file_size = 2_100_000_000
    with pytest.raises(FieldelmError, match="unpacks to 2,100 MB"):
        read_recordings(tmp_path / "a.zip")


@pytest.mark.slow
def test_too_many_files_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for number in range(200_001):
            archive.writestr(f"{number}.csv", b"")
    with pytest.raises(FieldelmError, match="over 200,000 files"):
        read_recordings(tmp_path / "a.zip")


def test_a_damaged_or_unusual_zip_is_refused(tmp_path):
    data = write_zip(tmp_path / "a.zip", {"a.csv": motion_csv()}).read_bytes()
    for damaged in (data[:-30], data[:100] + bytes(20) + data[120:]):
        with pytest.raises(FieldelmError, match="the zip is damaged"):
            read_text(tmp_path, damaged, "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.csv", motion_csv())
    with pytest.raises(FieldelmError, match="other than deflate"):
        read_recordings(tmp_path / "a.zip", ReadOptions())
