"""Which stream is which of the model's inputs."""

import numpy as np
import pytest

from edge.contract import ContractError
from edge.engine.health import check_sensors
from firmware_bridge.errors import UsageError
from firmware_bridge.layout import Layout
from firmware_bridge.sources.port import open_port
from firmware_bridge.sources.source import SourceError
from firmware_bridge.wire.base import EncodedSensor
from firmware_bridge.wire.formats import FORMATS
from tests.support.ports import MOTION, THERMAL, contract, lines, pieces, spec
from tests.support.wires import ACCEL, CAMERA, GRID, IMU, some_values, speak

SMALL_THERMAL = spec("thermal", GRID, 10)
FROM_SIX = spec("accel", ACCEL, 100, IMU.channels)


def hear(rig, line, options="", wanted=()):
    board = rig.board()
    rig.open(f"accel={board},rate=100{options}", wanted=wanted)
    board.send(b"\n" + line * 12)
    rig.poll()


def both_sensors(board):
    encoder = FORMATS["framed"].encoder(
        [EncodedSensor("accel", ACCEL, 100), EncodedSensor("thermal", GRID, 10)]
    )

    def send(number):
        board.send(encoder.greeting() if number == 0 else b"")
        board.send(encoder.encode(0, number / 100, np.ones(3)))
        if number % 10 == 0:
            board.send(encoder.encode(1, number / 100, np.ones(64)))

    return 100, send


@pytest.mark.parametrize(
    ("width", "layout"), [(3, ACCEL), (6, IMU), (64, GRID), (2, Layout(("c0",)))]
)
def test_without_a_model_the_width_names_the_channels(rig, width, layout):
    board = rig.board()
    rig.open(f"one={board},rate=10")
    rig.stream(1, lines(board, 10, width))
    assert rig.blocks[0].layout == layout


@pytest.mark.parametrize(("line", "layout"), [(b"1,2,3\n", ACCEL), (b"1,2,3,4,5,6\n", IMU)])
def test_bare_numbers_fit_at_the_models_or_the_recordings_width(rig, line, layout):
    hear(rig, line, wanted=[FROM_SIX])
    assert rig.blocks[0].layout == layout


@pytest.mark.parametrize(
    ("line", "options", "words"),
    [
        (b"1,2,3,4,5,6\n", "", ["6 numbers", "3 channels", "channels=ax,ay,az,-,-,-"]),
        (b"1,2\n", "", ["2 numbers", "3 channels", "--channels"]),
        (b"1,2,3,4\n", "", ["4 numbers", "channels=-,ax,ay,az"]),
        (b"a:1 b:2 c:3\n", "", ["(a,b,c)", "channels=ax,ay,az"]),
        (b"1,2,3,4\n", ",channels=ax,ay,az", ["4 numbers", "channels= gives 3"]),
        (b"X: 1 Y: 2 Z: 3 m/s^2\n", ",unit=g", ["sends m/s2", "unit=g"]),
    ],
)
def test_a_stream_that_does_not_fit_gives_nothing_and_names_the_fix(rig, line, options, words):
    hear(rig, line, options, [MOTION])
    assert (rig.blocks, rig.health().state) == ([], "mismatch")
    assert [word for word in words if word not in rig.health().problem] == []


@pytest.mark.parametrize(
    ("line", "options"), [(b"9,3,2,1\n", ",channels=-,z,y,x"), (b"millis:9 z:3 y:2 x:1\n", "")]
)
def test_skipped_columns_and_clocks_are_left_out(rig, line, options):
    hear(rig, line, options, [MOTION])
    named = dict(zip(rig.blocks[0].layout.channels, rig.values()[-1], strict=True))
    assert named == {"ax": 1, "ay": 2, "az": 3}


def test_labels_match_the_models_in_any_spelling(rig):
    layout = Layout(("Object Temp",))
    hear(rig, b"object_temp:21.5\n", wanted=[spec("accel", layout, 100)])
    assert (rig.health().state, rig.values().tolist()) == ("streaming", [[21.5]] * 12)


def test_frame_gives_bare_numbers_their_shape(rig):
    board = rig.board()
    rig.open(f"thermal={board},rate=10,frame=4x16")
    rig.stream(1, lines(board, 10, 64))
    assert rig.blocks[0].layout.shape == (4, 16)


def test_a_sensor_that_the_model_lacks_is_a_usage_error(rig):
    with pytest.raises(UsageError, match="--sensor accel=PORT"):
        rig.open(f"imu={rig.board()}", wanted=[MOTION])


def test_a_new_model_takes_over_with_no_sample_dropped(rig):
    board = rig.board()
    rig.open(f"accel={board}")
    rig.stream(1, lines(board, width=6))
    rig.engine.expect(contract(FROM_SIX))
    rig.stream(2, lines(board, width=6))
    with pytest.raises(ContractError, match="6 numbers"):
        check_sensors(rig.engine, contract(MOTION))
    rig.engine.expect(contract(spec("accel", IMU, 100)))
    rig.stream(1, lines(board, width=6))
    np.testing.assert_array_equal(rig.times(), np.arange(400) / 100)


@pytest.mark.parametrize("names", [("accel", "thermal"), ("accel",), ()])
def test_two_sensors_share_a_port(rig, names):
    board = rig.board()
    rig.open(*(f"{name}={board}" for name in names), wanted=[MOTION, SMALL_THERMAL])
    rig.stream(2, both_sensors(board))
    assert (rig.segments("accel"), rig.segments("thermal")) == ([200], [20])


def test_a_shared_port_gives_only_what_is_asked_for(rig):
    board = rig.board()
    rig.open(f"wrist={board}")
    rig.stream(1, both_sensors(board))
    assert {(block.sensor, block.layout) for block in rig.blocks} == {("wrist", ACCEL)}


@pytest.mark.parametrize("named", [True, False])
def test_a_thermometer_is_carried_beside_the_models_input_and_never_taken_for_it(rig, named):
    board, warm = rig.board(), Layout(("temperature",), unit="degC")
    encoder = FORMATS["framed"].encoder(
        [EncodedSensor("probe", warm, 1), EncodedSensor("imu", ACCEL, 100)]
    )

    def send(number):
        board.send(encoder.encode(0, number / 100, np.ones(1)) if number % 100 == 0 else b"")
        board.send(encoder.encode(1, number / 100, np.ones(3)) if number >= 100 else b"")

    rig.open(*[f"accel={board}"] * named, wanted=[MOTION])
    rig.stream(7, (100, send))
    assert (rig.segments("accel"), rig.segments("probe")) == ([600], [7])
    assert (rig.health("probe").state, rig.health("probe").unit) == ("streaming", "degC")


def test_discovery_finds_each_input_and_lets_other_ports_go(rig):
    camera, printer, imu = (rig.board(f"ttyUSB{number}") for number in range(3))
    rig.open(wanted=[MOTION, THERMAL])
    frames = speak("gy-mcu90640", CAMERA, some_values(CAMERA, 1))
    rig.stream(5, lines(imu), pieces(camera.send, frames, 8))
    found = [(health.name, health.port, health.rate_hz) for health in rig.pump.health()]
    assert found == [("accel", str(imu), 100), ("thermal", str(camera), 8)]
    assert (rig.segments("accel"), rig.segments("thermal")) == ([500], [40])
    open_port(str(printer), 9600).close()


def test_discovery_follows_a_sensor_to_another_port(rig):
    first = rig.board("ttyUSB0")
    rig.open(wanted=[MOTION])
    rig.stream(5, lines(first))
    first.unplug()
    rig.wait(3)
    assert rig.health().state == "offline"
    second = rig.board("ttyUSB1")
    rig.wait(2.2)
    rig.stream(3, lines(second))
    assert rig.segments() == [500, 300]
    assert (rig.health().port, rig.health().reconnects) == (str(second), 1)


def test_discovery_does_not_guess_between_two_sensors_that_fit(rig):
    first, second = rig.board("ttyUSB0"), rig.board("ttyUSB1")
    rig.open(wanted=[MOTION])
    rig.stream(0.4, lines(first))
    rig.stream(8, lines(first), lines(second))
    assert (rig.blocks, rig.health().state) == ([], "mismatch")
    assert "--sensor accel=PORT" in rig.health().problem


def test_discovery_for_motion_never_writes(rig):
    board = rig.board()
    rig.open(wanted=[MOTION])
    rig.wait(10)
    assert (rig.health().state, board.received()) == ("searching", b"")
    assert f"{board} is open, but nothing arrives" in rig.health().problem


def test_discovery_without_a_model_lists_everything(rig):
    boards = [rig.board(f"ttyUSB{number}") for number in range(4)]
    rig.open()
    rig.stream(4, lines(boards[0]), lines(boards[1], 50, 6), lines(boards[2], 10, 64))
    states = {health.name: (health.port, health.state) for health in rig.pump.health()}
    assert states == {
        "accel": (str(boards[0]), "streaming"),
        "accel2": (str(boards[1]), "streaming"),
        "thermal": (str(boards[2]), "streaming"),
        "ttyUSB3": (str(boards[3]), "silent"),
    }


def test_no_port_at_all(rig):
    with pytest.raises(SourceError, match="No serial port was found"):
        rig.open(wanted=[MOTION])
    rig.open(wanted=[MOTION], wait=True)
    assert rig.health().state == "searching"


def test_a_board_of_another_format_on_the_same_wires_is_picked_up(rig):
    board = rig.board()
    rig.open(f"accel={board},baud=115200", wanted=[MOTION])
    rig.stream(3, lines(board))
    rig.stream(16, both_sensors(board))
    assert (rig.health().state, rig.health().format) == ("streaming", "framed")
    assert len(rig.segments()) == 2
