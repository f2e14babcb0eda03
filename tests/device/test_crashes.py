"""Kills, power cuts and full disks leave a working device with every acknowledged lesson."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import zlib
from contextlib import contextmanager, suppress
from functools import cache

import msgspec
import pytest

from fieldelm import FieldelmError, load
from tests.project.test_stored_formats import STORED, assert_the_stored_state
from tests.support.commands import Pi
from tests.support.holding import holding
from tests.support.models import model_bytes, model_file, take
from tests.support.needs import missing, need_program, need_root
from tests.support.service import RunningService, playing

KINDS = {"rattle": "bad_bearing", "knock": "bad_bearing", "idle": "idle"}
# The calls by which a process can change what is on the disk
CHANGING = {"open", "write", "writelines", "flush", "truncate", "fsync", "close", "replace"}
CHANGING |= {"unlink", "mkdir", "chmod", "execute"}

# An operation, and the state after it: which model, and which lessons
OPERATIONS = {
    "teach": (lambda pi: pi.teach("idle", "idle", 2), (0, ["rattle", "idle"])),
    "undo": (lambda pi: pi("undo", pi.first), (0, [])),
    "rename": (lambda pi: pi("rename", "rattle", "knock"), (0, ["knock"])),
    "push": (lambda pi: pi.push(pi.newer), (1, ["rattle", "idle"])),
    "rollback": (lambda pi: pi("rollback"), (2, ["rattle"])),
}
BEFORE = (0, ["rattle"])


@pytest.fixture(scope="module")
def prepare(tmp_path_factory):
    """Gives a function that puts a device in a folder. Its ``newer`` model carries a lesson."""
    folder = tmp_path_factory.mktemp("crashes")
    other, template = Pi(folder / "other"), Pi(folder / "template")
    other.push(model_bytes(seed=1))
    other.teach("idle", "idle", 2)
    other("pull", "--out", folder)
    for seed in (1, 2, 0):
        template.push(model_bytes(seed=seed))
    first = template.teach("rattle", "bad_bearing", 2)["id"]

    def prepared(state):
        pi = Pi(shutil.copytree(template.state, state))
        pi.first, pi.newer = first, (folder / "model.felm").read_bytes()
        return pi

    return prepared


@cache
def signals_of(label):
    return take(KINDS[label], 2)


def state_of(folder):
    """Opens the folder, checks that it is exact, and says what it holds."""
    with holding(folder) as pi:
        status, labels = pi("status"), pi.labels()
    assert not status["card"]["repairs"]
    [seed] = [seed for seed in range(3) if model_file(seed=seed).id == status["model"]]
    pi.assert_exact(model_bytes(seed=seed), [(label, signals_of(label)) for label in labels])
    return seed, labels


def killed_at(count, pi, operation):
    """In a child, killed at its ``count``-th call that may change the disk, once it has a lock."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    calls, is_locked = itertools.count(1), []

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ == "flock":
            is_locked.append(True)
        elif event == "c_call" and is_locked and function.__name__ in CHANGING:
            is_text = isinstance(getattr(function, "__self__", None), str | bytes)
            if not is_text and next(calls) >= count:
                os.kill(os.getpid(), signal.SIGKILL)

    status = 1
    try:
        sys.setprofile(watch)
        operation(pi)
        status = 0
    finally:
        os._exit(status)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_kill_at_any_write_leaves_the_state_before_or_after(prepare, tmp_path, monkeypatch, name):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # for what a killed child leaves
    (operation, after), states = OPERATIONS[name], []
    for count in itertools.count(1):
        status = killed_at(count, pi := prepare(tmp_path / "state"), operation)
        states.append(state_of(pi.state))
        shutil.rmtree(pi.state)
        if status != -signal.SIGKILL:
            break
    assert (status, count > 20) == (0, True)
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
def test_what_was_acknowledged_survives_a_power_cut(prepare, disk, tmp_path, name):
    operation, after = OPERATIONS[name]
    pi, fresh = prepare(tmp_path / "template"), Pi(disk / "a" / "state")
    for seed in (2, 0):  # by commands, as a copy is not synced
        fresh.push(model_bytes(seed=seed))
    fresh.first, fresh.newer = fresh.teach("rattle", "bad_bearing", 2)["id"], pi.newer
    with holding(fresh.state):
        operation(fresh)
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
def test_a_full_disk_changes_nothing_and_the_device_works_on(prepare, disk, name):
    (operation, after), pi = OPERATIONS[name], prepare(disk / "state")
    with holding(pi.state) as held:
        before = held.model
        fill(disk)
        with pytest.raises(FieldelmError, match=r"Nothing was changed.*disk is not full"):
            operation(pi)
        assert (held.model, held.labels()) == (before, BEFORE[1])
    assert state_of(pi.state) == BEFORE
    (disk / "filler").unlink()
    operation(pi)
    assert state_of(pi.state) == after


def test_a_store_from_a_later_release_is_left_alone(prepare, tmp_path):
    pi, index = prepare(tmp_path / "state"), msgspec.msgpack.encode({"version": 99})
    for copy in pi.state.glob("copy*"):
        (copy / f"index-000099-{zlib.crc32(index):08x}").write_bytes(index)
    before = {path: path.read_bytes() for path in pi.state.glob("copy*/*")}
    with pytest.raises(FieldelmError, match="newer fieldelm"):
        pi("status")
    assert {path: path.read_bytes() for path in pi.state.glob("copy*/*")} == before


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_write_of_the_migration_loses_nothing(tmp_path):
    for count in itertools.count(1):
        (folder := tmp_path / str(count)).mkdir()
        shutil.copy(STORED / "fieldelm.sqlite", folder)
        status = killed_at(count, Pi(folder), lambda pi: pi("status"))
        assert_the_stored_state(folder)
        if status != -signal.SIGKILL:
            break
    assert (status, count > 50) == (0, True)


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
        Pi(disk / "state")("status")
    assert len(images) > 10
    for image in images:
        with mounted(image, image.with_suffix("")) as cut:
            assert_the_stored_state(cut / "state")
        image.unlink()


def test_a_card_that_turns_read_only_classifies_and_can_be_pulled(prepare, disk, tmp_path):
    pi = prepare(disk / "state")
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True, timeout=120)
    assert state_of(pi.state) == BEFORE
    with playing(take("running", 30)) as (_, sensors), RunningService(pi.state, sensors) as service:
        assert service.next_windows(1)[0]["label"] == "running"
        assert pi("status")["card"]["read_only"]
        assert pi("pull", "--out", tmp_path / "pulled")["lessons"] == 1
        with pytest.raises(FieldelmError, match="read-only, so nothing can be changed"):
            pi("undo", pi.first)


def test_a_read_only_store_of_version_1_is_read_as_it_is(disk, tmp_path):
    shutil.copy(STORED / "fieldelm.sqlite", disk)
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True, timeout=120)
    Pi(disk)("pull", "--out", tmp_path / "pulled")
    assert [lesson.label for lesson in load(tmp_path / "pulled/model.felm").lessons] == ["rattle"]
