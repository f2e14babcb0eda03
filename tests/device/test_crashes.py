"""Kills, power cuts and full disks leave a working device with every acknowledged lesson."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager, suppress

import pytest

from edge.device.device import Device
from edge.device.folder import StoreError
from edge.model import sandbox
from edge.model.archive import pack_model
from edge.model.lesson import Lesson
from edge.protocol.lessons import Undo
from firmware_bridge.errors import FieldelmError
from tests.project.test_stored_formats import STORED, assert_the_stored_state
from tests.support.cli import fieldelm_json
from tests.support.exactness import assert_exact
from tests.support.models import model_bytes, model_file, take
from tests.support.needs import missing, need_program, need_root
from tests.support.service import RunningService, playing

FIRST = Lesson.of("rattle", take("bad_bearing", 2))
SECOND = Lesson.of("idle", take("idle", 2))


def newer_model():
    return pack_model(model_file(seed=1).with_lessons([SECOND]))


# An operation, and the state after it: which model, and which lessons
OPERATIONS = {
    "teach": (lambda device: device.teach(SECOND, new=False), (0, [FIRST, SECOND])),
    "undo": (lambda device: device.undo(FIRST.id), (0, [])),
    "push": (lambda device: device.push(newer_model()), (1, [FIRST, SECOND])),
    "rollback": (lambda device: device.rollback(), (2, [FIRST])),
}
BEFORE = (0, [FIRST])


@pytest.fixture(autouse=True)
def no_trial(monkeypatch):
    """The trial only reads, and a process for each of a hundred kills would be slow."""
    monkeypatch.setattr(sandbox, "try_out", lambda data: None)


def prepare(folder):
    newer_model()
    with closing(Device(folder)) as device:
        device.push(model_bytes(seed=2))
        device.push(model_bytes(seed=0))
        device.teach(FIRST, new=True)
    return folder


def state_of(folder):
    """Opens the folder, checks that it is exact, and says what it holds."""
    with closing(Device(folder)) as device:
        view = device.view
    assert not view.card.repairs
    [seed] = [seed for seed in range(3) if model_file(seed=seed).id == view.model.manifest.id]
    lessons = [{FIRST.id: FIRST, SECOND.id: SECOND}[entry.id] for entry in view.lessons]
    samples = [(lesson.label, lesson.signals["accel"].values) for lesson in lessons]
    assert_exact(view.model.classes, view.model.beta, model_bytes(seed=seed), samples)
    return seed, lessons


def run_until_line(operation, lines, prepared=tuple):
    """In a child, killed on reaching its ``lines``-th new line of device code."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    seen = set()

    def trace(frame, event, _):
        if f"edge{os.sep}device" in frame.f_code.co_filename:
            seen.add((frame.f_code, frame.f_lineno, event))
            if len(seen) >= lines:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace
        return None

    status = 1
    try:
        arguments = prepared()
        sys.settrace(trace)
        operation(*arguments)
        status = 0
    finally:
        os._exit(status)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_kill_at_any_line_leaves_the_state_before_or_after(tmp_path, name):
    operation, after = OPERATIONS[name]
    template, states = prepare(tmp_path / "template"), []
    for lines in itertools.count(1, 3):
        folder = shutil.copytree(template, tmp_path / "state")
        status = run_until_line(operation, lines, lambda: [Device(tmp_path / "state")])
        states.append(state_of(folder))
        shutil.rmtree(folder)
        if status != -signal.SIGKILL:
            break
    assert status == 0
    assert [state for state, _ in itertools.groupby(states)] == [BEFORE, after]


@contextmanager
def mounted(image, folder):
    folder.mkdir()
    options = "loop,noauto_da_alloc,commit=300"  # only what was synced reaches the image
    done = subprocess.run(
        ["mount", "-o", options, image, folder], capture_output=True, text=True, timeout=120
    )
    if done.returncode:
        missing(f"needs loop devices: {done.stderr}")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True, timeout=120)


@pytest.fixture
def disk(tmp_path):
    need_root("to mount a loop device")
    image = tmp_path / "disk.img"
    subprocess.run(
        [need_program("mkfs.ext4", "e2fsprogs"), "-q", "-m0", image, "24M"], check=True, timeout=120
    )
    with mounted(image, tmp_path / "disk") as folder:
        yield folder


def after_power_cut(tmp_path):
    return mounted(shutil.copy(tmp_path / "disk.img", tmp_path / "cut.img"), tmp_path / "cut")


@pytest.mark.parametrize("name", OPERATIONS)
def test_what_was_acknowledged_survives_a_power_cut(disk, tmp_path, name):
    operation, after = OPERATIONS[name]
    with closing(Device(prepare(disk / "a" / "state"))) as device:
        operation(device)
        (disk / "unsynced").write_text("written")
        with after_power_cut(tmp_path) as cut:
            assert not (cut / "unsynced").exists() or not (cut / "unsynced").read_text()
            assert state_of(cut / "a" / "state") == after


def fill(disk):
    with (disk / "filler").open("wb", buffering=0) as filler:
        for size in (2**20, 2**10):
            with suppress(OSError):
                while True:
                    filler.write(bytes(size))


@pytest.mark.parametrize("name", ["teach", "push"])
def test_a_full_disk_changes_nothing_and_the_device_works_on(disk, name):
    operation, after = OPERATIONS[name]
    with closing(Device(prepare(disk / "state"))) as device:
        before = device.view
        fill(disk)
        with pytest.raises(StoreError, match=r"Nothing was changed.*disk is not full"):
            operation(device)
        assert device.view is before
    assert state_of(disk / "state") == BEFORE
    (disk / "filler").unlink()
    with closing(Device(disk / "state")) as device:
        operation(device)
    assert state_of(disk / "state") == after


def test_a_store_from_a_later_release_is_left_alone(tmp_path):
    with closing(Device(prepare(tmp_path))) as device:
        device._store.change(version=99)
    before = {path: path.read_bytes() for path in tmp_path.glob("copy*/*")}
    with pytest.raises(StoreError, match="newer fieldelm"):
        Device(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.glob("copy*/*")} == before


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_line_of_the_migration_loses_nothing(tmp_path):
    for lines in itertools.count(1, 2):
        (folder := tmp_path / str(lines)).mkdir()
        shutil.copy(STORED / "fieldelm.sqlite", folder)
        status = run_until_line(lambda: Device(folder), lines)
        assert_the_stored_state(folder)
        if status != -signal.SIGKILL:
            break
    assert (status, lines > 100) == (0, True)


def test_a_power_cut_at_any_sync_of_the_migration_loses_nothing(disk, tmp_path, monkeypatch):
    (disk / "state").mkdir()
    shutil.copy(STORED / "fieldelm.sqlite", disk / "state")
    os.sync()
    images, fsync = [], os.fsync

    def cut_after(descriptor):
        fsync(descriptor)
        images.append(shutil.copy(tmp_path / "disk.img", tmp_path / f"{len(images)}.img"))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", cut_after)
        Device(disk / "state").close()
    assert len(images) > 10
    for image in images:
        with mounted(image, image.with_suffix("")) as cut:
            assert_the_stored_state(cut / "state")
        image.unlink()


def test_a_card_that_turns_read_only_classifies_and_can_be_pulled(disk, tmp_path):
    state = prepare(disk / "state")
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True, timeout=120)
    assert state_of(state) == BEFORE
    with playing(take("running", 30)) as (_, sensors), RunningService(state, sensors) as service:
        assert service.next_windows(1)[0]["label"] == "running"
        assert service.status()["card"]["read_only"]
        assert fieldelm_json("pull", "--out", tmp_path / "pulled", "--state", state)["lessons"] == 1
        with pytest.raises(FieldelmError, match="read-only, so nothing can be changed"):
            service.call(Undo(FIRST.id))


def test_a_read_only_store_of_version_1_is_read_as_it_is(disk):
    shutil.copy(STORED / "fieldelm.sqlite", disk)
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True, timeout=120)
    with closing(Device(disk)) as device:
        assert [lesson.label for lesson in device.pull()[2]] == ["rattle"]
