"""Labels, groups and splits from a folder, and what a data set may not mix."""

import shutil
import uuid
from dataclasses import replace

import numpy as np
import pytest

from edge.recordings import ReadOptions, read_recording, write_recording
from export.datasets import load_dataset
from firmware_bridge.errors import FieldelmError, UsageError
from tests.support.files import (
    GYRO,
    MOTION,
    TIMES,
    frames_csv,
    motion_csv,
    only_signal,
    table,
    write_files,
    write_zip,
)

SIX_AXES = table("time,ax,ay,az,gx,gy,gz", TIMES, MOTION, GYRO)
IN_G = motion_csv(header="time,ax (g),ay (g),az (g)")
IN_SI = motion_csv(header="time,ax (m/s2),ay (m/s2),az (m/s2)")


def takes(*names):
    return {name: motion_csv(offset) for offset, name in enumerate(names)}


def load(folder, files, **options):
    return load_dataset([write_files(folder, files)], **options)


@pytest.mark.parametrize(
    "expected",
    [
        {"run/anna__1.csv": "run", "walk/anna__1.CSV": "walk", "walk/log": "walk"},
        {"data/run/1.csv": "run", "data/walk/1.txt": "walk"},
        {"day1/run/a__1.csv": "run", "day2/run/a__1.csv": "run", "day2/walk/a__1.csv": "walk"},
        {"run/monday/1.csv": "run", "walk/1.csv": "walk"},
        {"bus/1.csv": "bus", "test/1.csv": "test", "train/1.csv": "train"},
        {"idle.csv": "idle", "wave.a.csv": "wave", "wave.b.csv": "wave"},
        {"run (2).csv": "run", "run_1.csv": "run", "walk3.csv": "walk"},
        {"walk/anna.csv": "walk", "walk/ben.csv": "walk"},
        {"cafe\u0301/1.csv": "café", "tea/1.csv": "tea"},
    ],
)
def test_labels_come_from_folders_or_names(tmp_path, expected):
    recordings = load(tmp_path, takes(*expected)).recordings
    assert {one.name: one.label for one in recordings} == {
        str(tmp_path / name): label for name, label in expected.items()
    }
    assert not any(one.held_out for one in recordings)


def test_each_label_folder_can_be_named(tmp_path):
    write_files(tmp_path, takes("run/a__1.csv", "walk/take1.csv", "walk/take2.csv"))
    recordings = load_dataset([tmp_path / "run", tmp_path / "walk"]).recordings
    assert [one.label for one in recordings] == ["run", "walk", "walk"]


def test_groups_and_splits(tmp_path):
    files = takes("test/run/a__1.csv", "train/run/b__1__x.csv", "train/run/1.csv", "train/up/1.csv")
    found = [(one.label, one.group, one.held_out) for one in load(tmp_path, files).recordings]
    assert found == [
        ("run", "a", True),
        ("run", "train/run/1", False),
        ("run", "b", False),
        ("up", "train/up/1", False),
    ]


def test_sensors_recorded_together_are_one_take(tmp_path):
    files = {"up/a__1.accel.csv": motion_csv(), "up/a__1.thermal.csv": frames_csv()}
    [take] = load(tmp_path, files, options=ReadOptions(unit="degC")).recordings
    units = {name: signal.layout.unit for name, signal in take.signals.items()}
    assert units == {"accel": "unspecified", "thermal": "degC"}
    assert list(read_recording(tmp_path / "up/a__1.thermal.csv").signals) == ["accel", "thermal"]
    with pytest.raises(UsageError, match="--unit names acel, but the sensors here are accel, th"):
        load_dataset([tmp_path], ReadOptions(unit={"acel": "g"}))


def test_strays_change_nothing(tmp_path):
    strays = {".DS_Store": b"\0\0\0\1Bud1", "run/._a__1.csv": b"\0\5", "run/Thumbs.db": b"\xd0"}
    strays |= {"run/~$a__1.csv": b"x", "README.md": "1,2,3\n4,5,6\n"}
    quiet = load(tmp_path, takes("run/a__1.csv", "up/a__1.csv") | strays)
    assert (len(quiet.recordings), quiet.notes) == (2, [])
    others = {"run/notes.txt": "Recorded 3 takes at 50 Hz.\nRate: 50\n", "run/a.xlsx": b"PK"}
    others |= {"run/settings.json": {"rate": 50}, "index.csv": "file,size\na.csv,1\nb.csv,7\n"}
    noted = load(tmp_path, others)
    assert len(noted.recordings) == 2
    assert all(any(name in note for note in noted.notes) for name in others)


@pytest.mark.parametrize("clock", [TIMES, np.tile(TIMES[:15], 4)], ids=["runs on", "restarts"])
def test_one_long_file_is_cut_where_its_label_or_group_changes(tmp_path, clock):
    people, labels = np.repeat(["01", "02"], 30), np.repeat(["1", "", "1", "2"], 15)
    dataset = load(
        tmp_path, {"all.csv": table("Subject,Activity,t,x,y,z", people, labels, clock, MOTION)}
    )
    assert [(one.label, one.group) for one in dataset.recordings] == [
        ("1", "01"),
        ("1", "02"),
        ("2", "02"),
    ]
    np.testing.assert_array_equal(only_signal(dataset.recordings[2]).values, MOTION[45:])
    [note] = dataset.notes
    assert "without a label were left out: 1" in note and "rows 16 to 30" in note


def test_a_long_file_read_whole_runs_on_across_its_labels(tmp_path):
    write_files(
        tmp_path, {"a.csv": table("t,x,y,z,label", TIMES, MOTION, np.repeat(["a", "b"], 30))}
    )
    recording = read_recording(tmp_path / "a.csv")
    np.testing.assert_array_equal(only_signal(recording).times, TIMES)
    assert recording.label is None


def test_a_long_file_without_a_header(tmp_path):
    text = table(None, [33] * 60, np.repeat(["Jogging", "Sitting"], 30), TIMES, MOTION)
    options = ReadOptions(columns=("group", "label", "time", "ax", "ay", "az"))
    dataset = load(tmp_path, {"raw.txt": text.replace("\n", ";\n")}, options=options)
    assert [(one.label, one.group) for one in dataset.recordings] == [
        ("Jogging", "33"),
        ("Sitting", "33"),
    ]
    np.testing.assert_array_equal(only_signal(dataset.recordings[1]).values, MOTION[30:])


def test_lessons_stay_lessons_and_count_once(tmp_path):
    data = write_files(tmp_path / "data", takes("run/a__1.csv", "up/a__1.csv"))
    six_axes = read_recording(write_files(tmp_path, {"six.csv": SIX_AXES}) / "six.csv")
    lesson = replace(six_axes, label="new/one", group="pi", lesson_id=str(uuid.uuid4()))
    write_recording(data / "pulled/lessons", lesson)
    (data / "pulled/model.felm").write_bytes(b"PK")
    shutil.copytree(data / "pulled", tmp_path / "again")
    dataset = load_dataset([data, tmp_path / "again"])
    assert [one.label for one in dataset.recordings] == ["run", "up"]
    assert [(one.label, one.lesson_id) for one in dataset.lessons] == [
        ("new/one", lesson.lesson_id)
    ]
    assert not dataset.notes


def test_a_copy_counts_once(tmp_path):
    files = takes("run/a__1.csv", "up/a__1.csv")
    write_zip(tmp_path / "backup.zip", files)
    dataset = load(tmp_path, files)
    assert len(dataset.recordings) == 2 and "Copies were left out: 2" in dataset.notes[0]


def test_notes_are_condensed_and_lookalike_labels_reported(tmp_path):
    gapped = {
        f"Run/{n}.csv": table("t,x,y,z", TIMES + n * (TIMES > 0.5), MOTION) for n in (1, 2, 3)
    }
    labels = np.repeat(["run", "up"], 30)
    gaps, alike = load(
        tmp_path, gapped | {"all.csv": table("t,x,y,z,label", TIMES, MOTION, labels)}
    ).notes
    assert "1.csv: the clock jumps" in gaps and "likewise in 2 more" in gaps
    assert "'Run' and 'run' differ only in letter case" in alike


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no recordings"),
        (
            {"a/.DS_Store": b"", "a/notes.txt": "none yet", "a/b.xlsx": b""},
            "no recordings.* as CSV",
        ),
        ({"a/1.csv": motion_csv(), "b/1.csv": ""}, "b/1.csv: it holds no rows"),
        (
            {"a/1.csv": motion_csv(), "b/1.csv": SIX_AXES},
            "mixed channels.*a/1.csv.*gz in .*b/1.csv",
        ),
        ({"a/1.csv": frames_csv(64), "b/1.csv": frames_csv(256)}, "8x8 frames.*16x16 frames"),
        ({"a/1.csv": motion_csv(), "b/1.csv": frames_csv()}, "mixed sensors.*accel in.*thermal in"),
        ({"a/1.csv": IN_G, "b/1.csv": IN_SI}, "mixed units.*g in .*a/1.csv; m/s2 in .*b/1.csv"),
        ({"a/1.csv": IN_G, "b/1.csv": motion_csv()}, "mixed units.* Give --unit"),
        (takes("anna/run/1.csv", "ben/run/1.csv"), "either 'anna' or 'run' could be its label"),
        ({"a.csv": table("t,x,y,z,label", TIMES, MOTION, ["a\x1b"] * 60)}, "cannot be a label"),
        (
            {
                "a/1.accel.csv": table("t,x,y,z", TIMES + 1.7e9, MOTION),
                "a/1.thermal.csv": frames_csv(),
            },
            "Give both files the same clock",
        ),
    ],
)
def test_bad_data_sets_are_refused(tmp_path, files, message):
    with pytest.raises(FieldelmError, match=message):
        load(tmp_path, files)


def test_the_named_fixes_work(tmp_path):
    files = {"a/1.csv": IN_G, "b/1.csv": SIX_AXES}
    dataset = load(tmp_path, files, options=ReadOptions(unit="g"), channels=("ax", "ay", "az"))
    assert [only_signal(one).layout.unit for one in dataset.recordings] == ["g", "g"]


def test_a_link_back_up_the_tree_is_not_followed(tmp_path):
    write_files(tmp_path, takes("run/a__1.csv"))
    (tmp_path / "run/loop").symlink_to(tmp_path)
    assert len(load_dataset([tmp_path]).recordings) == 1


@pytest.mark.parametrize("header", ["t,x,y,z,label,trial", "-,x,y,z,label,trial"])
def test_the_parts_of_one_take_share_its_name_and_its_clock(tmp_path, header):
    labels, trials = np.repeat(["a", "b", "a", "b"], 15), np.repeat([1, 2], [45, 15])
    files = {"all.csv": table(header, TIMES, MOTION, labels, trials)}
    *parts, other = load(tmp_path, files, options=ReadOptions(rate=50.0)).recordings
    assert len({part.cut_from for part in parts}) == 1 and other.cut_from != parts[0].cut_from
    times = np.concatenate([only_signal(part).times for part in parts])
    np.testing.assert_allclose(times, TIMES[:45])


def test_notes_are_grouped_by_their_kind_and_not_by_their_wording(tmp_path):
    rows = table("x,y,z", MOTION)
    files = {f"a/{hz}.csv": f"Sample rate: {hz}\n{rows}" for hz in (50, 52)}
    files |= {f"b/{count}.csv": motion_csv(count) + "Total\n" * count for count in (1, 2)}
    first, second, skipped = load_dataset([write_files(tmp_path, files)]).notes
    assert "gives 50 Hz" in first and "gives 52 Hz" in second
    assert "skipped: 1" in skipped and skipped.endswith("(and likewise in 1 more)")


def test_two_sensors_stay_in_step_over_takes_that_start_their_clock_again(tmp_path):
    pixels = np.full((60, 64), "", dtype=object)
    pixels[::10] = 20.5
    header = ",".join(["trial,time,ax,ay,az", *(f"p{n}" for n in range(64))])
    text = table(header, np.arange(60) // 20, np.tile(TIMES[:20], 3), MOTION, pixels)
    signals = read_recording(write_files(tmp_path, {"a.csv": text}) / "a.csv").signals
    np.testing.assert_allclose(signals["thermal"].times, signals["accel"].times[::10])
    assert np.flatnonzero(np.diff(signals["accel"].times) > 5).tolist() == [19, 39]
