"""Renames, relabels, sets and replacements, and what a lesson is said to have changed."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import fieldelm
from edge.model.lesson import Lesson, pack_signals, unpack_signals
from edge.model.records import new_id
from fieldelm import FieldelmError
from tests.support import tampering
from tests.support.cli import fieldelm as run
from tests.support.cli import fieldelm_json
from tests.support.holding import holding
from tests.support.models import (
    model_bytes,
    model_file,
    saved_model,
    saved_take,
    take,
    training_data,
)

pytestmark = pytest.mark.filterwarnings("ignore:The limit rests on")


@pytest.fixture
def pi(tmp_path):
    with holding(tmp_path / "state") as held:
        held.push(model_bytes())
        yield held


def trained_on(names):
    """A model of the classes that ``names`` has, each under the name that it gives."""
    data = [x for x in training_data() if x.label in names]
    takes, labels = [x.signals["accel"].values for x in data], [names[x.label] for x in data]
    settings = {"window": 1.0, "options": {"hidden": 48}, "rate": 100, "unit": "g", "score": False}
    with tempfile.TemporaryDirectory() as folder:
        fieldelm.train({"accel": takes}, labels, **settings).save(path := Path(folder, "m.felm"))
        return path.read_bytes()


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


def test_trained_classes_merge_exactly_and_stay_merged_in_a_later_model(pi, tmp_path):
    pi.teach("unbalanced", "unbalanced")
    merge, names = pi("rename", "unbalanced", "running"), {"unbalanced": "running"}
    assert (merge["merged"], merge["classes"]) == (True, ["idle", "running"])
    assert pi.push(model_bytes(seed=1))["renamed"] == names
    pi.assert_exact(model_bytes(seed=1), [("running", take("unbalanced"))], names)
    pi("pull", "--out", tmp_path)
    graph = fieldelm.to_onnx(fieldelm.load(tmp_path / "model.felm"))
    assert {x.key: json.loads(x.value) for x in graph.metadata_props}["classes"] == merge["classes"]
    assert pi("undo", merge["id"])["classes"] == ["idle", "running", "unbalanced"]


def test_a_renamed_normal_class_stays_normal(pi):
    pi("rename", "running", "on")
    assert not pi.teach("on", "bad_bearing")["alarms"]


def test_a_name_is_free_after_a_rename_and_an_undo_takes_later_lessons_back_too(pi):
    pi.teach("a", "bad_bearing")
    rename = pi("rename", "a", "b")
    pi.teach("b", "bad_bearing", seed=501)
    last = pi.teach("a", "idle")
    assert pi.labels() == ["b", "b", "a"]
    pi("undo", last["id"])
    pi("undo", rename["id"])
    assert pi.labels() == ["a", "a"]


def test_a_trained_normal_class_cannot_become_a_fault_by_a_merge(pi):
    pi.teach("rattle", "bad_bearing")
    with pytest.raises(FieldelmError, match="trained as normal"):
        pi("rename", "running", "rattle")
    assert pi("rename", "rattle", "running")["made_normal"]


def test_a_lesson_does_not_bring_back_a_class_that_the_host_merged(pi):
    pi.teach("unbalanced", "unbalanced")
    swapped = pi.push(merged := trained_on({"idle": "idle", "running": "on", "unbalanced": "on"}))
    assert swapped["classes"] == ["idle", "on"]
    assert "fieldelm rename" in swapped["lessons_unusable"][0]["unusable"]
    assert pi("rollback")["lessons_carried"] == 1
    pi.push(merged)
    pi("rename", "unbalanced", "on")
    pi.assert_exact(merged, [("on", take("unbalanced"))])


def test_a_watcher_refuses_a_model_that_takes_its_fault_for_normal(pi):
    pi.push(trained_on({"running": "running"}))
    pi.teach("unbalanced", "unbalanced")
    with pytest.raises(FieldelmError, match="--fault unbalanced"):
        pi.push(model_bytes())
    assert pi.push(model_bytes(), "--force")["model"] == model_file().id


def test_undoing_a_replacing_lesson_brings_back_the_one_that_it_replaced(pi):
    first = pi.teach("rattle", "bad_bearing")["id"]
    second = pi.device.teach(Lesson.of("knock", take("bad_bearing")), True, replaces=first)
    assert pi("status")["classes"][3:] == ["knock"]
    assert [x["id"] for x in pi("undo", second.id)["restored"]] == [first]
    pi.assert_exact(model_bytes(), [("rattle", take("bad_bearing"))])


def test_a_set_is_listed_replaced_and_undone_as_one(pi):
    first, second, untaught = new_id(), new_id(), pi.model
    for set_id, replaces in [(first, None), (first, None), (second, first)]:
        pi.device.add_to_set(set_id, [Lesson.of("normal", take("bad_bearing"))], replaces)
    assert [(x["id"], x["members"]) for x in pi("lessons")["lessons"]] == [(second, 1)]
    pi.assert_exact(model_bytes(), [])
    assert len(pi.model.normal.references) > len(untaught.normal.references)
    assert [(x["id"], x["members"]) for x in pi("undo", second[:8])["lessons"]] == [(first, 2)]
    pi.push(watcher := trained_on({"running": "healthy"}))
    pi.assert_exact(watcher, [("healthy", take("bad_bearing"))] * 2)
    assert (pi("undo", first)["lessons"], pi("lessons")["replaced"]) == ([], [])
    with pytest.raises(FieldelmError, match="undone"):
        pi.device.add_to_set(first, [Lesson.of("normal", take("idle"))])


def test_a_lesson_is_judged_by_what_was_known_before_it(pi):
    def said(taught, keys):
        return tuple(taught[key] for key in keys.split())

    right = pi.teach("running", "running")
    assert said(right, "resembled new_conditions alarmed") == ([], False, False)
    assert not any(x["harmed"] for x in (right["own"], *right["others"]))
    assert said(pi.teach("idle", "running"), "resembled new_conditions") == (["running"], True)
    twin = pi.teach("twin", next(x for x in training_data() if x.label == "unbalanced").signals)
    assert [x["label"] for x in twin["others"] if x["harmed"]] == ["unbalanced"]
    assert twin["resembled"] == ["unbalanced"]
    assert said(pi.teach("rattle", "bad_bearing"), "alarmed alarms own") == (True, True, None)
    hushed = pi.teach("running", "bad_bearing")
    assert said(hushed, "alarmed alarms resembled") == (True, False, ["rattle"])


def test_a_clipping_sensor_can_teach_a_fault_and_nothing_normal(pi):
    motion = take("unbalanced")["accel"]
    clipped = {"accel": replace(motion, values=((motion.values - [0, 0, 1]) * 20).clip(-2, 2))}
    with pytest.raises(FieldelmError, match="clipping"):
        pi.teach("running", clipped)
    taught = pi.teach("shaking", clipped)
    assert (taught["after"]["label"], taught["alarms"]) == ("shaking", True)
    with pytest.raises(FieldelmError, match="clipping"):
        pi("teach", "running", "--lesson", taught["id"])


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
def test_records_that_cannot_be_read_refuse_the_file(pi, records, words):
    with pytest.raises(FieldelmError, match=words):
        pi.push(tampering.resealed(model_bytes(), {"lessons/records.json": records}))
