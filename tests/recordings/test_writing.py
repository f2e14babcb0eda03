"""What is written reads back exactly, and replaces nothing."""

import json
import os
import resource
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from edge.files import write_atomically
from edge.recordings import (
    ReadOptions,
    Recording,
    read_recording,
    read_recordings,
    write_recording,
)
from edge.signals.signal import Signal
from fieldelm import FieldelmError
from firmware_bridge.layout import Layout, pixel_names
from tests.support.files import MOTION, TIMES, frames

ACCEL = Signal(Layout(("ax", "ay", "az"), unit="g"), TIMES + 1.7e9, MOTION / 3)
THERMAL = Signal(Layout(pixel_names(48), (4, 12), "degC"), TIMES[:1] + 1.7e9, frames(1, 48))
TAKE = Recording({"wrist": ACCEL, "ceiling": THERMAL}, "", "wave", "anna")
LESSON = replace(TAKE, lesson_id="0" * 32, lesson_created="2024-02-01T10:00:00+00:00")


def assert_same(found, written):
    facts = ("label", "lesson_id", "lesson_created")
    assert [getattr(found, fact) for fact in facts] == [getattr(written, fact) for fact in facts]
    assert list(found.signals) == list(written.signals)
    for name, signal in written.signals.items():
        assert found.signals[name].layout == signal.layout
        assert found.signals[name].times.tobytes() == signal.times.tobytes()
        assert found.signals[name].values.tobytes() == signal.values.tobytes()


def test_any_file_of_a_take_names_it(tmp_path):
    paths = write_recording(tmp_path, LESSON, "one")
    names = ["wave/anna__one.wrist.csv", "wave/anna__one.ceiling.csv", "wave/anna__one.json"]
    assert paths == [tmp_path / name for name in names]
    for path in [*paths, tmp_path]:
        assert_same(found := read_recording(path, ReadOptions(unit="mg")), LESSON)
        assert found.group == "anna" and all("mg was not applied" in note for note in found.notes)


@given(st.data(), st.lists(st.text(min_size=1), min_size=1, max_size=4))
def test_any_values_and_channel_names_survive(tmp_path, data, channels):
    times = data.draw(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=9, unique=True))
    cells = st.floats(allow_nan=False) | st.just(np.nan)
    values = data.draw(arrays(float, (len(times), len(channels)), elements=cells))
    take = Recording({"odd": Signal(Layout(tuple(channels)), np.sort(times), values)}, "", "a")
    assert_same(read_recording(write_recording(tmp_path, take)[0]), take)


LABELS = ["a/b", "a-b", "../up", ".", ".hidden", 'it\'s "x"', "café", "$(reboot)", "Wave", "wave"]
LABELS += ["NUL", "testing", "test", "meta", "readme", "a.zip", "a__b", "挥手", "👋", "é" * 100]


def test_any_label_and_group_survive(tmp_path):
    home = tmp_path / "data"
    for label in LABELS:
        for path in write_recording(home, replace(TAKE, label=label, group=label), label):
            assert path.parent.parent == home and not set(path.parent.name) & set('/\\:*?"<>|$.')
    found = read_recordings(home)
    assert sorted((one.label, one.group) for one in found) == sorted(
        zip(LABELS, LABELS, strict=True)
    )
    assert not any(one.held_out for one in found)


def test_labels_that_share_a_folder_on_a_disk_that_folds_case_stay_apart(tmp_path):
    write_recording(tmp_path, TAKE, "1")
    for path in write_recording(tmp_path, replace(TAKE, label="Wave"), "2"):
        path.rename(tmp_path / "wave" / path.name)
    assert [one.label for one in read_recordings(tmp_path)] == ["wave", "Wave"]


def test_moving_a_take_or_a_lesson_changes_its_label(tmp_path):
    write_recording(tmp_path, TAKE, "1")
    write_recording(tmp_path, LESSON, "2")
    (tmp_path / "wave").rename(tmp_path / "hello")
    take, lesson = read_recordings(tmp_path)
    assert (take.label, lesson.label) == ("hello", "hello") and lesson.lesson_id


def test_a_cameras_empty_room_is_kept(tmp_path):
    signal = replace(THERMAL, room=THERMAL.values[0] / 3)
    write_recording(tmp_path, replace(LESSON, signals={"ceiling": signal}))
    assert read_recording(tmp_path).signals["ceiling"].room.tobytes() == signal.room.tobytes()


def test_no_take_is_replaced(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: write_recording(tmp_path, TAKE, "same"), range(8)))
    assert len(read_recordings(tmp_path)) == 8
    assert len(list((tmp_path / "wave").iterdir())) == 8 * 3


def test_a_lesson_written_twice_is_there_once(tmp_path):
    assert write_recording(tmp_path, LESSON, "id") == write_recording(tmp_path, LESSON, "id")


def test_a_full_disk_leaves_no_half_take(tmp_path):
    """The limit on a file's size lets the sidecar and the camera's file through, but no more."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, before[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_recording(tmp_path, replace(TAKE, signals={"ceiling": THERMAL, "wrist": ACCEL}))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list((tmp_path / "wave").iterdir())


def test_a_take_edited_in_a_spreadsheet_keeps_its_names_and_units(tmp_path):
    wrist, ceiling, _ = write_recording(tmp_path, TAKE)
    for path in (wrist, ceiling):
        path.write_text(path.read_text().upper().replace(",", ";").replace(".", ","))
    assert_same(read_recording(wrist), TAKE)


def test_a_missing_partner_or_an_unreadable_sidecar_is_refused(tmp_path):
    wrist, ceiling, sidecar = write_recording(tmp_path, TAKE)
    saved = sidecar.read_text()
    newer = json.dumps(json.loads(saved) | {"version": 2, "sensors": None})
    for text, message in ((newer, "Upgrade fieldelm"), (saved[:90], "damaged"), ("", "damaged")):
        sidecar.write_text(text)
        with pytest.raises(FieldelmError, match=message):
            read_recording(wrist)
    sidecar.write_text(saved)
    ceiling.unlink()
    with pytest.raises(FieldelmError, match=r"ceiling.csv, which was recorded with it, is missing"):
        read_recording(wrist)


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(5, "Input/output error")

    path = tmp_path / "model"
    write_atomically(path, b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError) as failure:
        write_atomically(path, b"new")
    assert failure.value.filename == str(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"
