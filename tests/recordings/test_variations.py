"""Other spellings of the reported layouts, from a file and from a port. Values are made up."""

import io
from datetime import datetime, timedelta

import numpy as np
import pytest

from tests.support.files import advised, inspect, joined, only_signal, read_text, table, write_files
from tests.support.wires import decode, rows

VALUES = np.random.default_rng(5).normal([0.3, -0.4, 9.8], 0.2, (200, 3)).round(2)
XYZ = ["ax", "ay", "az"]
NOON, NEW_MONTH = datetime(2025, 5, 17, 12, 59, 58), datetime(2025, 1, 31, 23, 59, 58)


def printed(line, start=NOON):
    """At 50 Hz. The time is {t}, its milliseconds {f}, and a board's {ms}."""
    lines = []
    for n, row in enumerate(VALUES):
        time, ms = start + timedelta(seconds=n / 50), 20 * n
        fields = {"t": time, "f": ms % 1000, "ms": ms, "epoch": 1_750_000_000 + ms // 1000}
        lines.append(line.format(*row, **fields, n=n, s=n / 50))
    return "\n".join(lines) + "\n"


def check_file(folder, text, name="log.txt"):
    signal = only_signal(read_text(folder, text, name))
    assert signal.values.tolist() == VALUES.tolist()
    np.testing.assert_allclose(np.diff(signal.times), 0.02, atol=0.001)
    return signal


def check_both(folder, text):
    assert list(check_file(folder, text).layout.channels) == XYZ
    runs = decode("text", b"\n", *text.encode().splitlines(keepends=True))
    assert rows(runs) == VALUES.tolist()
    assert {run.layout and run.layout.channels for run in runs} <= {None, (*XYZ,)}
    times = np.concatenate([run.times for run in runs])
    assert (np.diff(times) >= 0).all() and 2.99 < times[-1] - times[0] < 4


@pytest.mark.parametrize("start", [NOON, NEW_MONTH], ids=["noon", "new month"])
@pytest.mark.parametrize(
    "time",
    [
        "{t.year}/{t.month}/{t.day} ({t:%A}) {t:%X},",
        "{t:%A %d.%m.%Y -- %X},",
        '"{t:%F}",{t:%X},',
        "{t:%X,%d/%m/%Y},",
        "{t:%d,%m,%Y,%X},",
        "{t:%c},",
        "{t:%F %X},{f:03},",
        "{t:%F %X.%f}+0200,",
        "{t:%Y%m%d_%H%M%S.%f},",
        "{t:%Y年%m月%d日 %X},",
        "{t:%b %d, %Y at %I:%M:%S %p} - ",
        "{t:%I:%M:%S}\u202f{t:%p} ",
        "{t:%p %I:%M:%S} ",
        "{t:%m/%d/%Y,%I:%M:%S,%p},",
        "{t:%Y/%m/%d %X}\n",
        "{t:%M,%S},{f},",
        "{t:%Y,%m,%d,%H,%M,%S.%f},",
        "{epoch},{f}000000,",
    ],
)
def test_any_written_or_split_time_is_the_clock(tmp_path, time, start):
    check_both(tmp_path, printed(time + "{},{},{}", start))


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("Date,Time,ms,x,y,z", "{t:%d/%m/%Y,%X},{f},{},{},{}"),
        ("unixtime,ms,x,y,z", "{epoch},{f},{},{},{}"),
        ("hh,mm,ss,mmm,x,y,z", "{t:%H,%M,%S},{f},{},{},{}"),
        ("Stunde,Minute,Sekunde,Millisekunde,x,y,z", "{t:%H,%M,%S},{f},{},{},{}"),
        ("index,x,y,z", "{s},{},{},{}"),
        ("time,X_out,Y_out,Z_out", "{s},{},{},{}"),
        ("time in s,ax in g,ay in g,az in g", "{s},{},{},{}"),
        ("0,1,2,3", "{s},{},{},{}"),
        ("", "Date: {t:%d/%m/%Y} Time: {t:%X} X: {} Y: {} Z: {}"),
        ("", "{t:%m-%d %X.%f}  1234  5678 D Sensor: x={} y={} z={}"),
        ("", "{t:%X} LSM6DS3 XYZ: {} {} {}"),
        ("", "{t:%X} Received from node: x {} y {} z {}"),
        ("", "{s}\0,{}\0,{}\0,{} \0 "),
    ],
)
def test_clocks_and_axes_by_other_names(tmp_path, header, line):
    text = f"{header}\n{printed(line)}"
    if header == "0,1,2,3":  # as pandas saves an array; no board prints that
        assert list(check_file(tmp_path, text).layout.channels) == XYZ
    else:
        check_both(tmp_path, text)


def test_a_data_frames_index_of_times_is_the_clock(tmp_path):
    check_file(tmp_path, ",x,y,z\n" + printed("{t:%F %X.%f},{},{},{}"))


def test_labelled_numbers_with_decimal_commas(tmp_path):
    check_both(tmp_path, printed("t: {s:.2f}; x: {:.2f}; y: {:.2f}; z: {:.2f}").replace(".", ","))


def test_a_nul_may_end_each_line(tmp_path):
    data = printed("{},{},{}").replace("\n", "\0").encode()
    assert only_signal(read_text(tmp_path, data, rate=50.0)).values.tolist() == VALUES.tolist()
    assert rows(decode("text", b"\n" + data + b"0")) == VALUES.tolist()


@pytest.mark.parametrize(
    ("pace", "bits", "is_signed"), [(10**6, 32, 0), (10**6, 32, 1), (10**6, 30, 0), (1000, 16, 0)]
)
def test_a_clock_that_overflows_goes_on(tmp_path, pace, bits, is_signed):
    ticks = np.arange(-100, 100) * pace // 50 % 2**bits - is_signed * 2 ** (bits - 1)
    name = "micros" if pace > 1000 else "millis"
    check_both(tmp_path, table(f"{name},x,y,z", ticks, VALUES))


def test_a_board_that_restarts_has_not_overflowed(tmp_path):
    text = table("millis,x,y,z", np.r_[63_000:65_000:20, 0:2000:20], VALUES)
    assert np.diff(only_signal(read_text(tmp_path, text)).times).max() >= 10
    assert (
        np.diff(np.concatenate([x.times for x in decode("text", f"\n{text}".encode())])).min() < 0
    )


def test_the_times_in_a_boot_log_do_not_time_the_samples():
    boot = "".join(f"I ({n}0) boot: ready\n" for n in range(1, 9))
    assert decode("text", f"\n{boot}{printed('{},{},{}')}".encode())[0].times is None


def test_one_garbled_point_does_not_change_the_decimal_mark():
    lines = b"0.123\t1.234\t9.812\n" * 9
    assert (
        rows(decode("text", b"\n" + lines, b"0,123\t1.234\t9.812\n", lines))[-9:]
        == [[0.123, 1.234, 9.812]] * 9
    )


@pytest.mark.parametrize("has_times", [False, True])
def test_the_header_of_each_segment_is_no_sample(tmp_path, has_times):
    header = "Samples\t100\t100\t100\nY_Unit_Label\tg\tg\tg\nX0\t0.0E+0\t0.0E+0\t0.0E+0\n"
    header += "Delta_X\t0.02\t0.02\t0.02\n***End_of_Header***\t\t\t\nX_Value\tx\ty\tz\tComment\n"
    lines = printed("{s}" * has_times + "\t{}\t{}\t{}").splitlines(keepends=True)
    text = header + "".join(lines[:100]) + "\t\n" + header + "".join(lines[100:])
    assert check_file(tmp_path, text, "a.lvm").layout.unit == "g"


@pytest.mark.parametrize(
    ("spelling", "unit"),
    [("milli-g", "mg"), ("g's", "g"), ("m·s⁻²", "m/s2"), ("meters/second^2", "m/s2")],
)
def test_a_unit_in_words(tmp_path, spelling, unit):
    header = "t," + ",".join(f"{axis} ({spelling})" for axis in "xyz")
    assert check_file(tmp_path, f"{header}\n" + printed("{s},{},{},{}")).layout.unit == unit


def test_labelled_takes_under_a_header_are_doubted_and_the_fix_works(tmp_path):
    takes = np.random.default_rng(0).normal(size=(6, 256)).round(3)
    header = joined([*(f"s{n}" for n in range(256)), "label"])
    path = write_files(tmp_path, {"a.csv": table(header, takes, [*"aaabbb"])}) / "a.csv"
    summary = inspect(path, *advised(inspect(path)["notes"][0], "--columns", "--rate"))
    assert (summary["recordings"], summary["classes"]) == (6, ["a", "b"])
    assert (summary["sensors"][0]["samples"], summary["sensors"][0]["channels"]) == (6 * 256, 1)


@pytest.mark.parametrize(("saved_as", "count"), [((64,), 1), ((8, 8, 40), 40)])
def test_frames_in_arrays_of_other_shapes(tmp_path, saved_as, count):
    pixels = np.random.default_rng(0).normal(24, 1, saved_as)
    np.save(file := io.BytesIO(), pixels)
    [sensor] = inspect(write_files(tmp_path, {"a.npy": file.getvalue()}) / "a.npy")["sensors"]
    assert (sensor["shape"], sensor["samples"]) == ([8, 8], count)
    assert sensor["first"] == pixels.reshape(64, -1)[:, 0].tolist()


@pytest.mark.parametrize(("scale", "z", "is_wrapped"), [(1 / 16384, 9000, True), (1, 254, False)])
def test_unsigned_counts_are_known_when_scaled_and_not_at_rest(tmp_path, scale, z, is_wrapped):
    counts = np.random.default_rng(0).integers(-is_wrapped * 30, 2, (200, 3)) + np.array([0, 1, z])
    write_files(tmp_path, {"a.csv": table(None, (counts % 2**16 * scale).round(3))})
    assert ("unsigned" in " ".join(inspect(tmp_path / "a.csv")["notes"])) == is_wrapped


def test_a_row_that_marks_an_event_is_no_sample(tmp_path):
    text = printed("{s},{},{},{}").replace("\n1.0,", "\n1.0,,,,button\n1.0,")
    check_file(tmp_path, f"time,x,y,z,event\n{text}")


def test_a_backups_own_files_and_a_label_column_need_no_warning(tmp_path):
    files = dict.fromkeys(["device.json", "pulled-config.toml", "history/ledger.json"], "{}")
    take = "t,x,y,z,label\n" + printed("{s},{},{},{},idle")
    files |= {"history/log.sqlite": b"SQLite", "other-01.csv": take, "pump-02.csv": take}
    summary = inspect(write_files(tmp_path, files))
    assert (summary["classes"], summary["notes"]) == (["idle"], [])


def test_sensors_that_differ_only_in_a_number_are_not_mixed_silently(tmp_path):
    text = printed("{ms},1,{0},{1},{2}\n{ms},2,{2},{1},{0}")
    path = write_files(tmp_path, {"a.txt": text}) / "a.txt"
    notes = inspect(path, *advised(inspect(path)["error"], "--columns"))["notes"]
    assert "takes turns" in " ".join(notes)
    assert "takes turns" in decode("text", f"\n{text}".encode())[0].notes[0]
    assert "word of its own" in inspect(path, "--columns", "time,sensor,ax,ay,az")["error"]
    path.write_text(text.replace(",1,", ",left:").replace(",2,", ",right:"))
    assert inspect(path)["sensors"][0]["first"] == [*VALUES[0], *VALUES[0, ::-1]]
