"""Renames, relabels, sets and replacements, and what a lesson is said to have changed."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import fieldelm
from edge.device.device import Device
from edge.model.archive import pack_model, unpack_model
from edge.model.lesson import Lesson, pack_signals, unpack_signals
from edge.model.records import new_id
from export.datasets import Dataset
from export.fitting.settings import Settings
from export.training.trainer import train_model
from firmware_bridge.errors import FieldelmError, ModelRefusedError
from tests.support import tampering
from tests.support.cli import fieldelm as run
from tests.support.cli import fieldelm_json
from tests.support.exactness import assert_exact
from tests.support.models import (
    model_bytes,
    model_file,
    saved_model,
    saved_take,
    take,
    training_data,
)


@pytest.fixture
def device(tmp_path):
    with closing(Device(tmp_path / "state")) as opened:
        opened.push(model_bytes())
        yield opened


def teach(device, label, kind, seed=500, **options):
    return device.teach(Lesson.of(label, take(kind, 4, seed)), new=True, **options)


def samples(kind, seed=500):
    return take(kind, 4, seed)["accel"].values


def trained_on(names, **settings):
    """A model of the classes that ``names`` has, each under the name that it gives."""
    data = [replace(x, label=names[x.label]) for x in training_data() if x.label in names]
    choices = Settings(window=1.0, options={"hidden": "48"}, **settings)
    return pack_model(train_model(Dataset(data, [], []), choices, score=False).file)


def test_a_slip_is_renamed_relabelled_and_undone_by_commands(tmp_path):
    state = ("--state", tmp_path / "state")
    run("push", saved_model(tmp_path), *state)
    recording = saved_take(tmp_path, "bad_bearing")
    taught = run("teach", "ratle", "--new", "--recording", recording, *state).stdout
    assert "still alarm, and are recognised as ratle" in taught
    assert "Did you mean 'ratle'?" in run("rename", "rattle", "x", *state, exit_code=1).stderr
    assert "Renamed ratle to rattle" in run("rename", "ratle", "rattle", *state).stdout
    [lesson] = fieldelm.connect(state[1]).lessons()
    done = run("teach", "running", "--lesson", lesson["id"][:4], *state)
    assert "normal now, and no longer alarm" in done.stdout
    listed = fieldelm_json("lessons", *state)
    assert [x["new"] for x in listed["changes"]] == ["rattle", "running"]
    assert [x["label"] for x in listed["lessons"]] == ["running"]
    assert "Undid relabel" in run("undo", done.stdout.split()[-1], *state).stdout
    assert fieldelm.connect(state[1]).status()["classes"][-1] == "rattle"


def test_trained_classes_merge_exactly_and_stay_merged_in_a_later_model(device, tmp_path):
    teach(device, "unbalanced", "unbalanced")
    merge = device.rename("unbalanced", "running")
    assert (merge.merged, merge.classes) == (True, ["idle", "running"])
    names = {"unbalanced": "running"}
    assert device.push(model_bytes(seed=1)).renamed == names
    lessons = [("running", samples("unbalanced"))]
    assert_exact(device.view.classes, device.view.model.beta, model_bytes(seed=1), lessons, names)
    loaded = fieldelm.Model(model_file(seed=1).with_lessons([], device.view.records))
    metadata = {x.key: json.loads(x.value) for x in fieldelm.to_onnx(loaded).metadata_props}
    assert metadata["classes"] == ["idle", "running"]
    assert device.undo(merge.id).classes == ["idle", "running", "unbalanced"]


def test_a_renamed_normal_class_stays_normal(device):
    device.rename("running", "on")
    assert not teach(device, "on", "bad_bearing").alarms


def test_a_name_is_free_after_a_rename_and_an_undo_takes_later_lessons_back_too(device):
    teach(device, "a", "bad_bearing")
    rename = device.rename("a", "b")
    teach(device, "b", "bad_bearing", 501)
    teach(device, "a", "idle")
    assert [x.label for x in device.view.lessons] == ["b", "b", "a"]
    device.undo(device.view.lessons[2].id)
    assert [x.label for x in device.undo(rename.id).lessons] == ["a", "a"]


def test_a_trained_normal_class_cannot_become_a_fault_by_a_merge(device):
    teach(device, "rattle", "bad_bearing")
    with pytest.raises(FieldelmError, match="trained as normal"):
        device.rename("running", "rattle")
    assert device.rename("rattle", "running").made_normal


def test_a_lesson_does_not_bring_back_a_class_that_the_host_merged(device):
    teach(device, "unbalanced", "unbalanced")
    merged = trained_on({"idle": "idle", "running": "on", "unbalanced": "on"})
    swapped = device.push(merged)
    assert swapped.classes == ["idle", "on"]
    assert "fieldelm rename" in swapped.lessons_unusable[0].unusable
    assert device.rollback().lessons_carried == 1
    device.push(merged)
    device.rename("unbalanced", "on")
    assert_exact(
        device.view.classes, device.view.model.beta, merged, [("on", samples("unbalanced"))]
    )


def test_a_watcher_refuses_a_model_that_takes_its_fault_for_normal(device):
    device.push(trained_on({"running": "running"}))
    teach(device, "unbalanced", "unbalanced")
    with pytest.raises(ModelRefusedError, match="--fault unbalanced"):
        device.push(model_bytes())
    assert device.push(model_bytes(), force=True).model == model_file().id


def test_undoing_a_replacing_lesson_brings_back_the_one_that_it_replaced(device):
    first = teach(device, "rattle", "bad_bearing")
    second = teach(device, "knock", "bad_bearing", replaces=first.id)
    assert device.view.classes[3:] == ["knock"]
    assert [x.id for x in device.undo(second.id).restored] == [first.id]
    lessons = [("rattle", samples("bad_bearing"))]
    assert_exact(device.view.classes, device.view.model.beta, model_bytes(), lessons)


def test_a_set_is_listed_replaced_and_undone_as_one(device):
    first, second, untaught = new_id(), new_id(), device.view.model
    for set_id, replaces in [(first, None), (first, None), (second, first)]:
        device.add_to_set(set_id, [Lesson.of("normal", take("bad_bearing"))], replaces=replaces)
    assert [(x.id, x.members) for x in device.view.listed()] == [(second, 1)]
    assert_exact(device.view.classes, device.view.model.beta, model_bytes(), [])
    assert len(device.view.model.normal.references) > len(untaught.normal.references)
    assert [(x.id, x.members) for x in device.undo(second[:8]).lessons] == [(first, 2)]
    device.push(watcher := trained_on({"running": "healthy"}))
    lessons = [("healthy", samples("bad_bearing"))] * 2
    assert_exact(device.view.classes, device.view.model.beta, watcher, lessons)
    assert (device.undo(first).lessons, device.view.entries) == ([], [])
    with pytest.raises(FieldelmError, match="undone"):
        device.add_to_set(first, [Lesson.of("normal", take("idle"))])


def test_a_lesson_is_judged_by_what_was_known_before_it(device):
    right = teach(device, "running", "running")
    assert (right.resembled, right.new_conditions, right.alarmed) == ([], False, False)
    assert not any(x.harmed for x in (right.own, *right.others))
    wrong = teach(device, "idle", "running")
    assert (wrong.resembled, wrong.new_conditions) == (["running"], True)
    known = next(x for x in training_data() if x.label == "unbalanced")
    twin = device.teach(Lesson.of("twin", known.signals), new=True)
    assert [x.label for x in twin.others if x.harmed] == twin.resembled == ["unbalanced"]
    fault = teach(device, "rattle", "bad_bearing")
    assert (fault.alarmed, fault.alarms, fault.own) == (True, True, None)
    hushed = teach(device, "running", "bad_bearing")
    assert (hushed.alarmed, hushed.alarms, hushed.resembled) == (True, False, ["rattle"])


def test_a_clipping_sensor_can_teach_a_fault_and_nothing_normal(device):
    motion = take("unbalanced")["accel"]
    clipped = {"accel": replace(motion, values=((motion.values - [0, 0, 1]) * 20).clip(-2, 2))}
    with pytest.raises(FieldelmError, match="clipping"):
        device.teach(Lesson.of("running", clipped), new=False)
    taught = device.teach(Lesson.of("shaking", clipped), new=True)
    assert (taught.after.label, taught.alarms) == ("shaking", True)
    with pytest.raises(FieldelmError, match="clipping"):
        device.relabel(taught.id, "running", new=False)


def test_a_frozen_lesson_is_refused_in_python_too_but_a_stored_one_loads():
    window = take("idle", 1)["accel"]
    frozen = replace(window, values=np.tile(window.values[0], (100, 1)))
    with pytest.raises(FieldelmError, match="frozen"):
        fieldelm.Model(model_file()).learn({"accel": [frozen.values]}, ["stuck"])
    stored = model_file().with_lessons([Lesson.of("stuck", {"accel": frozen})])
    assert fieldelm.Model(stored).classes[-1] == "stuck"


def test_a_lesson_keeps_the_room_that_a_camera_followed():
    frames = take("idle", 1, sensors=("thermal",))["thermal"]
    stored = unpack_signals(pack_signals({"thermal": replace(frames, room=frames.values[0])}))
    assert np.array_equal(stored["thermal"].room, frames.values[0])


@pytest.mark.parametrize(
    ("records", "words"),
    [(b"[", "invalid"), (b'{"version": 2}', "newer"), (b'{"version": 1, "undone": 3}', "invalid")],
)
def test_records_that_cannot_be_read_refuse_the_file(records, words):
    with pytest.raises(ModelRefusedError, match=words):
        unpack_model(tampering.resealed(model_bytes(), {"lessons/records.json": records}))
