"""The checks of the sensors, on real pseudo-terminals."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from edge.doctor import diagnosis
from edge.doctor.system import System
from edge.protocol.delivery import Doctor
from firmware_bridge.layout import Layout, pixel_names
from firmware_bridge.simulator import Player, Track, open_virtual_port
from firmware_bridge.sources.port import open_port
from tests.support.commands import Pi
from tests.support.models import model_bytes

AXES = ("ax", "ay", "az")
SECOND_READER = """
import sys, time
with open(sys.argv[1], "rb", buffering=0) as port:
    while True:
        port.read(10)
        time.sleep(0.02)
"""


def motion(gravity=1.0, rate_hz=100, noise=0.01):
    values = (np.random.default_rng(0).normal(0, noise, (400, 3)) + np.eye(3)[2]) * gravity
    return Track("accel", Layout(AXES, unit="g"), np.arange(400) / rate_hz, values)


def thermal(first_pixel):
    values = np.random.default_rng(0).normal(22, 0.3, (40, 64))
    values[:, 0] = first_pixel
    return Track("thermal", Layout(pixel_names(64), (8, 8), "degC"), np.arange(40) / 10, values)


@contextmanager
def board(*tracks, link=None):
    with (
        open_virtual_port(link) as port,
        Player({track.name: port for track in tracks}, tracks, "framed", loop=True),
    ):
        yield port.address


@pytest.fixture
def diagnose(tmp_path):
    """Gives the messages of each check and status."""

    def run(*sensors, folder="state"):
        state, system = tmp_path / folder, System(tmp_path)
        messages = {}
        for one in diagnosis.diagnose(state, Doctor(sensors), system).findings:
            messages[one.check, one.status] = (
                messages.get((one.check, one.status), "") + one.message
            )
        return messages

    return run


def failed(findings):
    return {check: message for (check, status), message in findings.items() if status == "failed"}


@pytest.fixture
def ports(tmp_path):
    """The only folder in which sensors are looked for."""
    (tmp_path / "ports").mkdir()
    return tmp_path / "ports"


def test_no_port_is_a_failure_that_suggests_the_cable(diagnose):
    assert list(failed(diagnose())) == ["ports"]
    assert "cable" in failed(diagnose())["ports"]


def test_sensors_are_found_and_a_stranger_is_only_a_warning(diagnose, ports):
    with board(motion(), thermal(22), link=ports / "board"), open_virtual_port(ports / "printer"):
        findings = diagnose()
    assert failed(findings) == {}
    assert f"Hz on {ports / 'board'} (framed, 115200 baud)" in findings["accel", "ok"]
    assert ("thermal", "ok") in findings
    assert "nothing arrives" in findings["printer", "warning"]


def test_a_frozen_sensor_fails_and_misread_frost_is_pointed_out(diagnose):
    with board(motion(noise=0), thermal(506.75)) as port:
        findings = diagnose(f"accel={port}", f"thermal={port}")
    assert "frozen" in failed(findings)["accel"]
    assert "frost" in findings["thermal", "warning"]


def test_a_busy_port_is_named(diagnose):
    with open_virtual_port() as port, open_port(port.address, 115200):
        assert "is busy" in failed(diagnose(f"accel={port.address}"))["accel"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_second_reader_is_named_and_the_samples_it_takes_are_counted(diagnose, tmp_path):
    with board(motion()) as port:
        rival = subprocess.Popen([sys.executable, "-c", SECOND_READER, port])
        try:
            (tmp_path / "proc").mkdir()
            (tmp_path / "proc" / str(rival.pid)).symlink_to(f"/proc/{rival.pid}")
            findings = diagnose(f"accel={port}")
        finally:
            rival.kill()
            rival.wait(timeout=60)
    message = findings.get(("accel", "warning"), "") + findings.get(("accel", "failed"), "")
    assert "samples were lost" in message
    assert f"(process {rival.pid})" in message


def test_a_stopped_service_on_a_flashed_pi_is_checked_with_its_own_settings(diagnose, tmp_path):
    (tmp_path / "etc/fieldelm").mkdir(parents=True)
    (tmp_path / "etc/fieldelm/config.toml").write_text(f'sensors = ["wrist={tmp_path}/gone"]')
    findings = diagnose(folder="var/lib/fieldelm")
    assert "not running" in failed(findings)["service"]
    assert "does not exist" in failed(findings)["wrist"]


def test_a_damaged_store_is_named_and_the_other_checks_go_on(diagnose, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/fieldelm.sqlite").write_bytes(b"not a database" * 100)
    findings = failed(diagnose())
    assert "damaged" in findings["state"]
    assert "ports" in findings


@pytest.mark.parametrize(
    ("track", "cause"),
    [(motion(rate_hz=25), "trained at 100 Hz"), (motion(gravity=9.81), "probably m/s2")],
)
def test_a_stream_is_held_against_what_the_model_was_trained_on(tmp_path, track, cause):
    (pi := Pi(tmp_path / "state")).push(model_bytes())
    with board(track) as port:
        findings = pi("doctor", f"--sensor=accel={port}", exit_code=1)["findings"]
    assert cause in " ".join(x["message"] for x in findings if x["check"] == "accel")
