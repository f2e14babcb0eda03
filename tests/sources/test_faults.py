"""Ports that are missing, busy, shared or pulled out, and sensors that need starting."""

import errno
import os
from functools import partial

import pytest
import serial

from firmware_bridge.sources import listing
from firmware_bridge.sources.port import open_port
from firmware_bridge.sources.source import SourceError
from tests.support.ports import MOTION, THERMAL, lines, pieces
from tests.support.wires import ACCEL, CAMERA, IMU, some_values, speak

STREAM_COMMAND = bytes.fromhex("A5 35 02 DC")
FRAMES = speak("gy-mcu90640", CAMERA, some_values(CAMERA, 1))
WIT = speak("witmotion", IMU, some_values(IMU, 1))


def test_a_missing_port_is_an_error_with_a_hint(rig, tmp_path):
    with pytest.raises(SourceError, match=r"does not exist.*by-id"):
        rig.open(f"accel={tmp_path}/ttyUSB9")


def test_a_second_reader_is_told_that_the_port_is_busy(rig):
    board = rig.board()
    rig.open(f"accel={board}")
    with pytest.raises(SourceError, match="is busy"):
        open_port(str(board), 115200)


def test_a_forbidden_port_names_the_group(rig, monkeypatch):
    def refuse(*_):  # root may open anything
        raise PermissionError(errno.EACCES, "Permission denied")

    board = rig.board()
    with monkeypatch.context() as patch, pytest.raises(SourceError, match="dialout"):
        patch.setattr(os, "open", refuse)
        rig.open(f"accel={board}")


def test_a_file_is_not_a_port(rig, tmp_path):
    (tmp_path / "walk.csv").write_text("1,2,3\n")
    with pytest.raises(SourceError, match="fieldelm simulate"):
        rig.open(f"accel={tmp_path}/walk.csv")


def test_a_failed_start_lets_the_other_ports_go(rig, tmp_path):
    board = rig.board()
    with pytest.raises(SourceError):
        rig.open(f"accel={board}", f"thermal={tmp_path}/none")
    open_port(str(board), 115200).close()


def test_a_port_that_modem_manager_holds_is_retried(rig):
    board = rig.board()
    with serial.Serial(str(board), exclusive=True):
        rig.open(f"accel={board},rate=100", wait=True)
        rig.wait(10)
        assert rig.health().state == "offline"
        assert "ModemManager" in rig.health().problem
    rig.wait(1.1)
    rig.stream(1, lines(board), (5, lambda _: board.send(b"AT\r")))
    assert (rig.segments(), rig.health().lost) == ([100], 0)


def test_replugging_recovers_and_no_segment_spans_it(rig):
    board = rig.board()
    rig.open(f"accel={board},rate=100")
    rig.stream(1, lines(board))
    board.send(b"7,7,")
    board.unplug()
    rig.wait(0.08)
    assert (rig.health().state, "went away" in rig.health().problem) == ("offline", True)
    rig.wait(30)
    board.plug()
    rig.wait(1.1)
    board.send(b"7\n")
    rig.stream(2, lines(board))
    health = rig.health()
    assert rig.segments() == [100, 200]
    assert (health.state, health.reconnects, health.samples) == ("streaming", 1, 300)


def test_a_device_that_returns_under_another_number_is_found_by_its_socket(rig, monkeypatch):
    board = rig.board("usb-0:1.2")
    monkeypatch.setattr(listing, "_BY_SOCKET", board.link.parent)
    first = board.device
    rig.open(f"accel={first},rate=100")
    rig.stream(1, lines(board))
    board.unplug()
    board.plug()  # the old number is still taken, by the open handle
    assert board.device != first
    rig.wait(1)
    rig.stream(1, lines(board))
    assert rig.segments() == [100, 100]


@pytest.mark.parametrize("wanted", [[MOTION, THERMAL], []])
def test_swapped_ports_are_refused(rig, wanted):
    first, second = rig.board("ttyUSB0"), rig.board("ttyUSB1")
    rig.open(f"accel={first},rate=100", f"thermal={second},rate=8", wanted=wanted)
    rig.stream(1, lines(second), lines(first, 8, 768))
    assert rig.blocks == []
    for health in rig.pump.health():
        assert (health.state, "by-id" in health.problem) == ("mismatch", True)


def test_frames_taken_by_a_login_console_are_counted(rig):
    board = rig.board()
    rig.open(f"thermal={board},rate=4")
    console = os.open(board.link, os.O_RDONLY | os.O_NOCTTY)

    def send(number):
        board.send(FRAMES[1])
        if number % 4 == 2:
            board.settle()
            assert len(os.read(console, 16)) == 16

    rig.stream(5, (4, send))
    os.close(console)
    assert (rig.health("thermal").samples, rig.health("thermal").lost) == (15, 5)


def test_a_poll_reads_in_bulk(rig, monkeypatch):
    board, reads, read = rig.board(), [], os.read
    rig.open(f"thermal={board},rate=8")
    monkeypatch.setattr(os, "read", lambda *arguments: reads.append(1) or read(*arguments))
    rig.stream(2.48, (8, lambda _: board.send(b"\n" + b"25.00," * 768 + b"\r\n")))
    assert (rig.segments("thermal"), len(reads) <= 3 * 20) == ([20], True)


@pytest.mark.parametrize(
    ("spoken", "baud", "name"),
    [
        (speak("plotter", ACCEL, some_values(ACCEL, 1)), 9600, "text"),
        (speak("text", ACCEL, some_values(ACCEL, 1)), 57600, "text"),
        (WIT, 9600, "witmotion"),
        (FRAMES, 460800, "gy-mcu90640"),
    ],
    ids=lambda value: "" if isinstance(value, list) else None,
)
def test_the_baud_is_found_without_reopening_or_writing(rig, spoken, baud, name):
    board = rig.board()
    rig.open(f"one={board}")
    rig.stream(25, pieces(partial(board.send_at, baud), spoken, 8))
    health = rig.health("one")
    assert (health.state, health.baud, health.format) == ("streaming", baud, name)
    assert (health.reconnects, board.received()) == (0, b"")


def test_a_wrong_given_baud_is_named(rig):
    board = rig.board()
    rig.open(f"accel={board},baud=115200")
    rig.stream(4, pieces(partial(board.send_at, 9600), WIT, 10))
    assert (rig.health().baud, "Check baud=115200" in rig.health().problem) == (115200, True)


def test_text_without_samples_is_quoted_and_keeps_its_baud(rig):
    board = rig.board()
    rig.open(f"accel={board}")
    rig.stream(8, (1, lambda _: board.send(b"Failed to find MPU6050 chip\r\n")))
    assert "'Failed to find MPU6050 chip'" in rig.health().problem
    assert rig.health().baud == 115200


def test_a_stopped_thermal_module_is_listened_to_and_then_started(rig):
    board = rig.board()
    rig.open(f"thermal={board}", wanted=[THERMAL])
    rig.wait(2.9)
    assert board.received() == b""
    rig.wait(0.2)
    assert board.received() == STREAM_COMMAND
    rig.stream(3, pieces(board.send, FRAMES, 4))
    assert (rig.segments("thermal"), rig.health("thermal").baud) == ([12], 115200)
    rig.wait(4)
    assert board.received() == STREAM_COMMAND


def test_lasting_silence_gets_advice_and_an_unknown_device_is_disturbed_once(rig):
    board = rig.board()
    rig.open(f"thermal={board}")
    rig.wait(5)
    board.received()
    rig.wait(20)
    health = rig.health("thermal")
    assert (health.state, health.baud, board.received()) == ("silent", 115200, b"")
    assert "wiring" in health.problem


def test_a_factory_fresh_imu_is_moved_to_the_given_baud_and_rate(rig):
    board, state = rig.board(), {"baud": 9600, "heard": b""}

    def send(_):
        state["heard"] += board.received()
        if bytes.fromhex("FF AA 04 06 00") in state["heard"]:
            state["baud"] = 115200
        board.send_at(state["baud"], WIT[1])

    rig.open(f"accel={board},format=witmotion,baud=115200,rate=100")
    rig.stream(6, (25, send))
    assert "ffaa6988b5ffaa030900ffaa1f0300ffaa000000" in state["heard"].hex()
    assert (rig.health().state, rig.health().baud) == ("streaming", 115200)


@pytest.mark.parametrize(("old", "new", "command"), [(9600, 115200, 0x63), (115200, 9600, 0x64)])
def test_a_wt61_is_moved_by_its_three_byte_command(rig, old, new, command):
    board, state = rig.board(), {"baud": old}

    def send(_):
        if bytes([0xFF, 0xAA, command]) in board.received() and board.is_read_at(old):
            state["baud"] = new
        board.send_at(state["baud"], WIT[1][:33])

    rig.open(f"accel={board},format=witmotion,baud={new}")
    rig.stream(10, (25, send))
    assert (rig.health().state, rig.health().baud, state["baud"]) == ("streaming", new, new)


def test_an_imu_that_defers_its_new_baud_is_read_until_its_power_is_cycled(rig):
    board, state = rig.board(), {"baud": 9600, "heard": b""}

    def send(_):
        state["heard"] += board.received()
        board.send_at(state["baud"], WIT[1])

    rig.open(f"accel={board},format=witmotion,baud=115200")
    rig.stream(30, (10, send))
    assert "ffaa040600ffaa000000" in state["heard"].hex()
    assert (rig.health().state, rig.health().baud) == ("streaming", 9600)
    assert "off and on again" in rig.health().problem
    state["baud"] = 115200
    rig.stream(20, (10, send))
    assert (rig.health().baud, rig.health().problem) == (115200, None)


def test_an_imu_found_at_too_low_a_baud_for_its_rate_says_so(rig):
    board = rig.board()
    rig.open(f"accel={board},rate=100")
    rig.stream(8, pieces(partial(board.send_at, 9600), WIT, 10))
    assert "9600 baud carries 960" in rig.health().problem


@pytest.mark.parametrize(("quiet_s", "first"), [(0, 2), (0.3, 1)])
def test_the_first_line_counts_only_if_it_cannot_be_the_tail_of_one(rig, quiet_s, first):
    board = rig.board()
    rig.open(f"accel={board},rate=100")
    rig.wait(quiet_s)
    rig.stream(0.2, (100, lambda n: board.send(b"%d,0,0\n" % (n + 1))))
    assert rig.values()[:, 0].tolist() == list(range(first, 21))


@pytest.mark.parametrize("wire", ["framed", "witmotion"])
def test_a_quiet_start_costs_a_binary_format_nothing(rig, wire):
    board = rig.board()
    rig.open(f"accel={board},rate=100")
    rig.wait(0.3)
    board.send(b"".join(speak(wire, IMU, some_values(IMU, 20))))
    rig.wait(0.2)
    assert (rig.health().samples, rig.health().lost) == (20, 0)
