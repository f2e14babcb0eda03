import numpy as np
import pytest

from firmware_bridge.layout import MOTION_CHANNELS, Layout
from firmware_bridge.text.names import channel_name
from tests.support.needs import need_data
from tests.support.wires import ACCEL, GRID, IMU, decode, lost, rows, some_values, speak

XYZ = ("ax", "ay", "az")
GOOD = b"1,2,3\n"


def read(text):
    return decode("text", b"\n" + text)


@pytest.mark.parametrize(
    "line",
    [
        b"0.5,-1.25,9.75\n",
        b"0.50\t-1.25\t9.75\r\n",
        b"  0.5 -1.25   9.75 \n",
        b"0.5, -1.25, 9.75,\r\n",
        b"0.5;-1.25;9.75\n",
        b"0,5;-1,25;9,75\n",
        b"0.5,-1.25,9.75;\n",
        b"(0.5, -1.25, 9.75)\r\n",
        b"[.5, -125e-2, +9.75]\n\n",
        b"data: 0.5 | -1.25 | 9.75\n",
    ],
)
def test_bare_numbers_however_they_are_separated(line):
    runs = read(line * 4)
    assert rows(runs) == [[0.5, -1.25, 9.75]] * 4
    assert runs[0].layout is None


@pytest.mark.parametrize(
    ("line", "unit"),
    [
        ("ax:0.50,ay:-1.25,az:9.75", "unspecified"),
        ("accX: 0.5\taccY: -1.25\taccZ: 9.75", "unspecified"),
        ("x=0.5 y=-1.25 z=9.75", "unspecified"),
        ("X 0.5 Y -1.25 Z 9.75", "unspecified"),
        ('{"ax": 0.5, "ay": -1.25, "az": 9.75}', "unspecified"),
        ("X: 0.5\r\nY: -1.25\r\nZ: 9.75", "unspecified"),
        ("X: 0.50  Y: -1.25  Z: 9.75  m/s^2 ", "m/s2"),
        (", 0.5,   -1.25,   9.75,  m/s^2 ", "m/s2"),
        ("Acceleration: X:0.5, Y: -1.25, Z: 9.75 m/s²", "m/s2"),
        ("X = 0.5g, Y = -1.25g, Z = 9.75g", "g"),
        ("ACC,0.5,-1.25,9.75", "unspecified"),
        ("Accel (mg): 0.5, -1.25, 9.75", "mg"),
    ],
)
def test_labelled_axes_and_their_unit(line, unit):
    runs = read(f"{line}\r\n".encode() * 5)
    assert rows(runs) == [[0.5, -1.25, 9.75]] * 5
    assert {run.layout for run in runs} == {Layout(XYZ, unit=unit)}


def test_a_record_over_several_lines_tells_its_two_xs_apart():
    record = (
        b"Acceleration X: 0.12, Y: -0.34, Z: 9.81 m/s^2\r\n"
        b"Rotation X: 0.01, Y: -0.02, Z: 0.00 rad/s\r\nTemperature: 25.00 degC\r\n\r\n"
    )
    runs = read(record[47:] + record * 4)
    assert rows(runs) == [[0.12, -0.34, 9.81, 0.01, -0.02, 0]] * 4
    assert runs[0].layout == Layout(MOTION_CHANNELS, None, "m/s2", "rad/s")
    assert runs[0].printed.layout.channels == (*MOTION_CHANNELS, "temperature")
    assert "left out: Temperature" in runs[0].notes[0]


def test_headings_tell_the_two_xs_apart():
    record = b"\nAccelerometer:\n X = 1\n Y = 2\n Z = 3\n\nGyroscope:\n X = 4\n Y = 5\n Z = 6\n"
    runs = read(record * 4)
    assert rows(runs) == [[1, 2, 3, 4, 5, 6]] * 4
    assert (runs[0].layout.channels, lost(runs)) == (MOTION_CHANNELS, 0)


def test_a_header_may_give_units():
    [run] = read(b"Time (ms), Acc X (g), Acc Y (g), Acc Z (g)\n" + b"20,1,2,3\n" * 9)
    assert run.layout == Layout(XYZ, unit="g")


def test_the_stock_plotter_sketch_is_known_to_print_si_units():
    line = b"AccelX:0.12,AccelY:-0.34,AccelZ:9.81, GyroX:0.01,GyroY:-0.02,GyroZ:0.00\r\n"
    assert read(line * 4)[0].layout == Layout(MOTION_CHANNELS, None, "m/s2", "rad/s")


def test_labels_may_hold_spaces_and_numbers():
    runs = read(b"Label 1:10,Label 2:20\n" * 4)
    assert runs[0].layout.channels == ("label_1", "label_2")
    assert rows(runs) == [[10, 20]] * 4


@pytest.mark.parametrize("header", [b"z y x", b"az:,ay:,ax:", b"AccZ,AccY,AccX"])
def test_a_header_names_the_columns(header):
    runs = read(header + b"\n" + GOOD * 4)
    assert (runs[0].layout.channels, rows(runs)) == (XYZ, [[3, 2, 1]] * 4)


def test_banners_give_no_samples_and_no_names():
    banner = b"Adafruit MPU6050 test\nUnique ID: 12345\n115200\nRange: +/- 8 g\nRate 100 Hz\n"
    runs = read(banner + GOOD * 4)
    assert (rows(runs), lost(runs), runs[0].layout) == ([[1, 2, 3]] * 4, 0, None)


@pytest.mark.parametrize("start", [b"\x00\xff433\r\n", b"2,0.30,9.81\n"])
def test_the_first_line_is_discarded_even_if_it_parses(start):
    assert rows(decode("text", start + GOOD * 4)) == [[1, 2, 3]] * 4


def test_an_unterminated_line_waits():
    assert rows(read(GOOD * 4 + b"0.1,0.2,9.")) == [[1, 2, 3]] * 4


@pytest.mark.parametrize(
    ("damage", "count"),
    [(b"1,,3\n", 1), (b"1,2,34,5,6\n", 2), (b"1,2.5.5,3\n", 1), (b"1,\xfe2,3\n", 1)],
)
def test_a_damaged_line_is_counted_as_lost(damage, count):
    runs = read(GOOD * 4 + damage + GOOD)
    assert (rows(runs), lost(runs)) == ([[1, 2, 3]] * 5, count)


@pytest.mark.parametrize("other", [b"7\n", b"Battery: 3.7 V\n", b"ERR retrying\n", b"\xff\xfe\n"])
def test_status_lines_and_counters_are_not_losses(other):
    runs = read((other + GOOD) * 6)
    assert (rows(runs), lost(runs)) == ([[1, 2, 3]] * 6, 0)


def test_modem_commands_among_the_samples_cost_nothing():
    runs = read(GOOD * 4 + b"AT\r" + GOOD + b"AT+GCAP\r\n" + GOOD)
    assert (rows(runs), lost(runs)) == ([[1, 2, 3]] * 6, 0)


def test_a_modem_command_inside_a_number_does_not_make_a_sample():
    assert rows(read(GOOD * 4 + b"0.AT\r12,2,3\n" + GOOD)) == [[1, 2, 3]] * 5


def test_a_sketch_that_changes_its_width_is_followed():
    assert rows(read(GOOD * 4 + b"1,2,3,4,5,6\n" * 4)) == [[1, 2, 3]] * 4 + [[1, 2, 3, 4, 5, 6]] * 4


@pytest.mark.parametrize("dead", [b"nan", b"-nan", b"ovf", b"inf", b"-99.00"])
def test_a_dead_pixel_is_nan_and_its_frame_is_kept(dead):
    (run,) = read((b"25.00," * 22 + dead + b"," + b"25.00," * 745 + b"\r\n") * 2)
    assert np.argwhere(np.isnan(run.values)).tolist() == [[0, 22], [1, 22]]


def test_nan_in_a_labelled_line():
    (run,) = read(b"ax:0.00 ay:nan az:ovf\n" * 4)
    np.testing.assert_array_equal(run.values, [[0, np.nan, np.nan]] * 4)


def test_minus_99_is_a_reading_outside_a_frame():
    assert rows(read(b"-99.00,2,3\n" * 4)) == [[-99, 2, 3]] * 4


def test_frost_and_misdecoded_frost_reach_the_range_check_unchanged():
    assert rows(read(b"-5.25,506.75," + b"1," * 62 + b"\n"))[0][:2] == [-5.25, 506.75]


def test_rate_reports_between_frames_are_skipped():
    frame = b"25.00," * 768 + b"\r\nRead rate: 4.00 Hz\r\nRead plus print rate: 3.50 Hz\r\n"
    runs = read(frame * 5)
    assert (len(rows(runs)), lost(runs)) == (5, 0)


@pytest.mark.parametrize("row", [0, 3, 7])
def test_a_frame_with_a_row_missing_is_dropped(row):
    values = some_values(GRID, 4).round(2)
    spoken = speak("adafruit-amg88xx", GRID, values)
    kept = spoken[3].splitlines(keepends=True)
    spoken[3] = b"".join(kept[:row] + kept[row + 1 :])
    runs = decode("text", *spoken)
    assert (rows(runs), lost(runs)) == (values[[0, 1, 3]].tolist(), 1)
    assert runs[0].layout.shape == (8, 8)


def test_rows_of_eight_with_nothing_between_are_eight_channels():
    assert rows(read(b"Started\n\n" + b"1,2,3,4,5,6,7,8\n" * 20)) == [[1, 2, 3, 4, 5, 6, 7, 8]] * 20


def test_a_pixel_a_line_makes_a_frame():
    frame = b"".join(b"Pixel %d: %d.00C\r\n" % (n, n) for n in range(64))
    (run,) = read(frame * 5)
    assert (run.layout.shape, run.layout.unit) == ((8, 8), "degC")
    assert run.values.tolist() == [list(range(64))] * 5


def test_character_art_gives_nothing():
    assert read(b". . o o 0 0 O O\r\n. - * + x % # X\r\n" * 40) == []


@pytest.mark.parametrize("layout", [ACCEL, IMU])
def test_plain_text_keeps_every_digit(layout):
    values = some_values(layout, 5) * [[1e-12], [1e-3], [1], [1e9], [1e30]]
    assert rows(decode("text", *speak("text", layout, values))) == values.tolist()


@pytest.mark.parametrize(
    ("label", "name"),
    [("AccelX", "ax"), ("x_acc", "ax"), ("Z-axis", "az"), ("GyY", "gy"), ("gy", "gy")],
)
def test_channel_names(label, name):
    assert channel_name(label) == name


def test_a_real_sketch_with_a_counter_line_before_each_frame():
    text = need_data("as-saved/thermal/amg8833_counter_line_then_64.txt").read_bytes()
    runs = read(text + b"\n")
    assert (np.shape(rows(runs)), lost(runs)) == ((30, 64), 0)
