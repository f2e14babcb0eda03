import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest
import serial

from fieldelm import FieldelmError
from firmware_bridge.simulator import Player, Track, open_virtual_port
from firmware_bridge.simulator.virtual_port import SocketPort
from tests.support.ports import read_until
from tests.support.wires import ACCEL, CAMERA, some_values

MOTION = Track("accel", ACCEL, np.arange(3000) / 100, some_values(ACCEL, 3000))
FRAMES = Track("thermal", CAMERA, np.arange(240) / 8, some_values(CAMERA, 240))


def count(blocks):
    return sum(len(block.times) for block in blocks)


def values(blocks, sensor="accel"):
    return np.concatenate([block.values for block in blocks if block.sensor == sensor])


@pytest.mark.parametrize("make_port", [open_virtual_port, SocketPort])
def test_a_pair_at_many_times_real_speed_arrives_exactly(make_port):
    with make_port() as first, make_port() as second:
        sensors = f"accel={first.address},rate=100", f"thermal={second.address},rate=8"
        with Player({"accel": first, "thermal": second}, [MOTION, FRAMES], speed=1000) as player:
            blocks = read_until(lambda blocks: count(blocks) >= 3240, *sensors)
            assert player.wait(30)
    np.testing.assert_array_equal(values(blocks), MOTION.values)
    np.testing.assert_array_equal(values(blocks, "thermal"), FRAMES.values)


def test_plain_pyserial_reads_every_line():
    track = replace(MOTION, times=MOTION.times[:50], values=MOTION.values[:50])
    with (
        open_virtual_port() as port,
        Player({"accel": port}, [track], speed=100),
        serial.Serial(port.address, timeout=30) as reader,
    ):
        lines = [reader.readline().decode() for _ in range(51)]
    np.testing.assert_array_equal(np.loadtxt(lines, delimiter=","), track.values)


def test_cat_reads_every_line(tmp_path):
    with open_virtual_port(tmp_path / "port") as port, (tmp_path / "read").open("wb") as output:
        cat = subprocess.Popen(["cat", port.address], stdout=output, stderr=subprocess.DEVNULL)
        Player({"accel": port}, [MOTION], speed=1000).run()
    cat.wait(30)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "read", delimiter=","), MOTION.values)
    assert not (tmp_path / "port").is_symlink()


def test_it_is_never_faster_than_asked():
    with open_virtual_port() as port, Player({"accel": port}, [MOTION], speed=50):
        start = time.monotonic()
        read_until(lambda blocks: count(blocks) >= 3000, f"accel={port.address},rate=100")
    assert time.monotonic() - start >= 0.59


def test_a_slightly_faster_replay_is_not_taken_for_a_faster_sensor():
    with open_virtual_port() as port, Player({"accel": port}, [MOTION], speed=1.4):
        blocks = read_until(lambda blocks: count(blocks) >= 400, f"accel={port.address},rate=100")
    assert {block.rate_hz for block in blocks} == {100}


def test_a_gap_stays_a_gap_at_any_speed():
    track = replace(MOTION, times=MOTION.times + 5 * (MOTION.times >= 10))
    with open_virtual_port() as port, Player({"accel": port}, [track], speed=1000):
        blocks = read_until(lambda blocks: count(blocks) >= 3000, f"accel={port.address},rate=100")
    assert 1000 in [count(blocks[:at]) for at, block in enumerate(blocks) if block.after_break]


def test_it_loops_and_changes_on_an_unbroken_clock():
    first, second = (Track("accel", ACCEL, np.arange(5) / 100, np.full((5, 3), n)) for n in (1, 2))

    def enough(blocks):
        if blocks and count(blocks) > 12:
            player.change([second])
        return blocks and (values(blocks) == 2).all(axis=1).sum() > 12

    with (
        open_virtual_port() as port,
        Player({"accel": port}, [first], "framed", loop=True) as player,
    ):
        blocks = read_until(enough, f"accel={port.address}")
    times = np.concatenate([block.times for block in blocks])
    np.testing.assert_allclose(np.diff(times), 0.01, atol=1e-5)
    assert (np.diff(values(blocks)[:, 0]) >= 0).all()


def test_a_second_reader_is_served_after_the_first_leaves():
    with open_virtual_port() as port, Player({"accel": port}, [MOTION], loop=True):
        for _ in range(2):
            blocks = read_until(lambda blocks: count(blocks) > 9, f"accel={port.address},rate=100")
            assert np.isin(values(blocks), MOTION.values).all()


def test_stop_ends_the_wait_for_a_reader():
    with open_virtual_port() as port, Player({"accel": port}, [MOTION]) as player:
        player.stop()
        assert player.wait(30)
    assert player.samples == {"accel": 0}


def test_a_stale_link_is_replaced_but_a_live_one_or_a_file_is_not(tmp_path):
    (tmp_path / "port").symlink_to("/dev/pts/999999")
    (tmp_path / "notes").write_text("mine")
    with open_virtual_port(tmp_path / "port"):
        for name in ("port", "notes"):
            with pytest.raises(FieldelmError, match="already exists"):
                open_virtual_port(tmp_path / name)
    assert (tmp_path / "notes").read_text() == "mine"
