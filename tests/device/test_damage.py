"""A failing card, a passing lack of memory, and stray kills cost no lesson and no model."""

import os
import shutil
import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import onnxruntime
import pytest

from edge.device.blackbox import Blackbox
from edge.device.device import Device
from edge.device.folder import StoreError
from edge.model import features, sandbox
from edge.model.archive import pack_model
from edge.model.learner import Learner
from edge.model.lesson import Lesson
from edge.model.references import MOST_TAUGHT
from firmware_bridge.errors import FieldelmError, ModelRefusedError
from tests.project.test_stored_formats import LESSON, STORED
from tests.support.cli import fieldelm, fieldelm_json
from tests.support.commands import command
from tests.support.damage import DAMAGES, files_in, fill_page, flip_bit
from tests.support.exactness import assert_exact
from tests.support.models import model_bytes, model_file, take


@cache
def lessons():
    kinds = [("rattle", "bad_bearing"), ("idle", "idle"), ("fel", "running")]
    return [Lesson.of(kinds[n % 3][0], take(kinds[n % 3][1], 4, n)) for n in range(45)]


@pytest.fixture(autouse=True)
def no_trial(monkeypatch):
    monkeypatch.setattr(sandbox, "try_out", lambda data: None)


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    """A folder as a kill leaves it, and as a clean stop does. One lesson was undone."""
    folder = tmp_path_factory.mktemp("templates")
    with closing(Device(folder / "stopped")) as device:
        device.push(model_bytes(seed=1))
        device.push(model_bytes())
        for lesson in lessons():
            device.teach(lesson, new=True)
        device.undo(lessons()[0].id)
        with device.blackbox.watching(model_file().id):
            shutil.copytree(folder / "stopped", folder / "killed")
    return folder


@pytest.fixture
def state(templates, tmp_path):
    return shutil.copytree(templates / "stopped", tmp_path / "state")


def assert_holds(view, kept):
    assert [(x.id, x.label) for x in view.lessons] == [(x.id, x.label) for x in kept]
    samples = [(x.label, x.signals["accel"].values) for x in kept]
    assert_exact(view.model.classes, view.model.beta, model_bytes(), samples)


def view_of(folder):
    with closing(Device(folder)) as device:
        device.check_card()
        return device.view


@pytest.mark.parametrize("how", ["killed", "stopped"])
@pytest.mark.parametrize("kind", DAMAGES)
def test_one_damage_anywhere_loses_nothing(templates, tmp_path, how, kind):
    random, template = np.random.default_rng(0), templates / how
    assert_holds(sound := view_of(shutil.copytree(template, tmp_path / "sound")), lessons()[1:])
    contents = sorted(path.read_bytes() for path in template.glob("copy1/[lm]*"))
    for path in files_in(template):
        for share in (0.0, *random.random(2), 1.0)[: 1 if kind == "a lost file" else None]:
            state = shutil.copytree(template, tmp_path / "state")
            DAMAGES[kind](state / path.relative_to(template), share)
            is_changed = (state / path.relative_to(template)).exists() and share < 1
            view = view_of(state)
            assert (view.lessons, view.models) == (sound.lessons, sound.models), path
            assert view.model.classes == sound.model.classes
            np.testing.assert_allclose(view.model.beta, sound.model.beta, rtol=0, atol=1e-9)
            if is_changed and path.parent != template:
                assert "replace the card" in view.card.warning, (path, share)
            for copy in ("copy1", "copy2"):
                assert sorted(x.read_bytes() for x in state.glob(f"{copy}/[lm]*")) == contents
            shutil.rmtree(state)


@pytest.mark.parametrize("seed", range(4))
def test_a_flip_in_every_file_loses_nothing(state, seed):
    random = np.random.default_rng(seed)
    for path in files_in(state):
        flip_bit(path, random.random())
    assert_holds(view_of(state), lessons()[1:])


def test_what_both_copies_lost_is_named_and_a_pull_brings_it_back(state, tmp_path):
    fieldelm("pull", "--out", tmp_path / "pulled", "--state", state)
    for path in state.glob("copy*/lessons-000001-*"):
        fill_page(path, 0.5)
    card = fieldelm_json("status", "--state", state)["card"]
    lost = {x["id"]: x["label"] for x in card["lost"]}
    assert 1 <= len(lost) <= 2
    assert lost.items() <= {(x.id, x.label) for x in lessons()}
    assert_holds(view_of(state), [x for x in lessons()[1:] if x.id not in lost])
    assert all(key[:8] in fieldelm("status", "--state", state).stdout for key in lost)
    fieldelm("push", tmp_path / "pulled/model.felm", "--state", state)
    assert (len(view_of(state).lessons), view_of(state).card.lost) == (44, [])


def test_without_any_index_the_lessons_and_models_are_found(state):
    for path in state.glob("copy*/index-*"):
        fill_page(path, 0)
    assert_holds(view := view_of(state), lessons()[1:])
    assert [x.id for x in view.models] == [model_file().id, model_file(seed=1).id]


@pytest.mark.parametrize("lost", [["index"], ["notes", "index"]])
def test_renames_relabels_and_settings_outlast_both_copies_of_a_file(state, lost):
    command("rename", "rattle", "knock", "--state", state)
    command("rename", "unbalanced", "wobble", "--state", state)
    command("teach", "idle", "--lesson", lessons()[2].id, "--state", state)
    command("review", "--off", "--state", state)
    before = command("lessons", "--state", state)
    for kind in lost:
        for path in state.glob(f"copy*/{kind}-*"):
            path.unlink()
        assert command("lessons", "--state", state) == before
    status = command("status", "--state", state)
    assert {"knock", "wobble"} < set(status["classes"])
    assert "replace the card" in status["card"]["warning"]
    assert not command("review", "--state", state)["keeping"]


def test_without_any_model_the_lessons_can_be_pulled(state, tmp_path):
    for path in state.glob("copy*/model-*"):
        fill_page(path, 0.5)
    assert "copies on the card are damaged" in view_of(state).rolled_back
    assert "(44)" in fieldelm("pull", "--out", tmp_path, "--state", state, exit_code=1).stderr
    assert len(list(tmp_path.glob("lessons/*/*.csv"))) == 44
    with closing(Device(state)) as device:
        device.push(model_bytes())
        assert_holds(device.view, lessons()[1:])


def test_a_damaged_lesson_of_version_1_is_named_and_the_rest_migrates(tmp_path):
    with closing(sqlite3.connect(shutil.copy(STORED / "fieldelm.sqlite", tmp_path))) as old, old:
        old.execute("UPDATE lessons SET samples = zeroblob(999)")
    view = view_of(tmp_path)
    assert (view.card.lost, view.model.manifest.id) == (
        [{"id": LESSON, "label": "rattle"}],
        "aeca1cb22955",
    )
    assert (tmp_path / "fieldelm.old").stat().st_size > 10_000


@pytest.mark.parametrize("content", [bytes(9999), b""])
def test_a_store_of_version_1_that_cannot_be_read_is_named_and_kept(tmp_path, content):
    (tmp_path / "fieldelm.sqlite").write_bytes(content)
    with pytest.raises(StoreError, match="damaged"):
        Device(tmp_path)
    assert (tmp_path / "fieldelm.sqlite").read_bytes() == content


def out_of_memory(*_, **__):
    raise MemoryError


@pytest.mark.parametrize("is_service", [False, True])
def test_a_passing_lack_of_memory_deletes_nothing(state, monkeypatch, is_service):
    with monkeypatch.context() as patch:
        patch.setattr(onnxruntime, "InferenceSession", out_of_memory)
        try:
            with closing(Device(state, is_service=is_service)) as device:
                said = device.view.rolled_back
        except FieldelmError as error:
            said = str(error)
    assert "ran out" in said
    assert_holds(view := view_of(state), lessons()[1:])
    assert (len(view.models), view.rolled_back) == (2, None)


@pytest.mark.parametrize("failing", ["edge.model.cholesky.solve", "os.fsync"])
def test_an_undo_that_fails_midway_changes_nothing(state, monkeypatch, failing):
    def fail(*_):
        raise MemoryError if "solve" in failing else OSError(5, os.strerror(5))

    with closing(Device(state)) as device:
        with monkeypatch.context() as patch, pytest.raises(FieldelmError, match="Nothing"):
            patch.setattr(failing, fail)
            device.undo(lessons()[1].id)
        device.teach(extra := Lesson.of("idle", take("idle")), new=False)
        assert_holds(device.view, [*lessons()[1:], extra])
    assert_holds(view_of(state), [*lessons()[1:], extra])


def run_and(state, ending):
    Device(state).close()
    with closing(Blackbox(state)) as blackbox, blackbox.watching(model_file().id):
        killed = (state / "blackbox").read_bytes()
    if ending == "killed":
        (state / "blackbox").write_bytes(killed)


def test_only_two_kills_in_a_row_ban_a_model_and_force_lifts_the_ban(state):
    for ending in ("killed", "clean", "killed"):
        run_and(state, ending)
    assert view_of(state).model.manifest.id == model_file().id
    run_and(state, "killed")
    with closing(Device(state)) as device:
        assert "killed twice" in device.view.rolled_back
        with pytest.raises(ModelRefusedError, match="--force"):
            device.push(model_bytes())
        device.push(model_bytes(), force=True)
        assert_holds(device.view, lessons()[1:])
        device.rollback()
        device.push(model_bytes())


def test_a_start_and_an_undo_cut_few_lessons(state, monkeypatch):
    cut, rows_of = [], features.Features.rows_of
    monkeypatch.setattr(features.Features, "rows_of", lambda *x: cut.append(1) or rows_of(*x))
    with closing(Device(state)) as device:
        device.undo(lessons()[40].id)
        assert_holds(device.view, [x for x in lessons()[1:] if x is not lessons()[40]])
    assert len(cut) <= 4


def test_undoing_a_lesson_that_dwarfed_the_rest_stays_exact(state, monkeypatch):
    weights_of = features.lesson_weights
    monkeypatch.setattr(
        features, "lesson_weights", lambda *x: weights_of(*x) * (1e9 if x[1] == "huge" else 1)
    )
    with closing(Device(state)) as device:
        device.undo(device.teach(Lesson.of("huge", take("running", 70)), new=True).id)
        assert_holds(device.view, lessons()[1:])


def test_a_long_lesson_is_learned_in_parts_as_it_is_whole(state, monkeypatch):
    monkeypatch.setattr(features, "ROWS_AT_A_TIME", 64)
    with closing(Device(state)) as device:
        device.teach(long := Lesson.of("idle", take("idle", 70)), new=False)
        assert_holds(device.view, [*lessons()[1:], long])
    assert_holds(view_of(state), [*lessons()[1:], long])


def test_the_references_are_bounded_and_depend_on_what_remains_alone(state):
    more = [Lesson.of("idle", take("idle", 9, seed)) for seed in range(12)]
    with closing(Device(state)) as device:
        device.merge(pack_model(model_file().with_lessons(more)))
        for lesson in lessons()[30:40]:
            device.undo(lesson.id)
        references = device.view.model.novelty.references
    remaining = lessons()[1:30] + lessons()[40:] + more
    assert np.array_equal(
        references, Learner.of(model_file(), remaining).snapshot().novelty.references
    )
    assert len(references) == len(model_file().novelty.references) + MOST_TAUGHT
