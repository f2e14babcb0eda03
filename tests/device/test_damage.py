"""A failing card, a passing lack of memory, and stray kills cost no lesson and no model."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import onnxruntime
import pytest

from edge.model.references import MOST_TAUGHT
from fieldelm import FieldelmError, load
from tests.project.test_stored_formats import LESSON, STORED
from tests.support import tampering
from tests.support.cli import fieldelm
from tests.support.commands import Pi
from tests.support.damage import DAMAGES, files_in, fill_page, flip_bit
from tests.support.holding import holding
from tests.support.models import model_bytes, model_file, take

NO_MEMORY = """
import onnxruntime
def out_of_memory(*_, **__):
    raise MemoryError
onnxruntime.InferenceSession = out_of_memory
"""


@cache
def lessons():
    kinds = [("rattle", "bad_bearing"), ("idle", "idle"), ("fel", "running")]
    return [(kinds[n % 3][0], take(kinds[n % 3][1], 4, n)) for n in range(45)]


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    """A folder as a kill leaves it, and as a clean stop does. One lesson was undone."""
    folder = tmp_path_factory.mktemp("templates")
    with holding(folder / "stopped") as pi:
        pi.push(model_bytes(seed=1))
        pi.push(model_bytes())
        ids = [pi.teach(*lesson)["id"] for lesson in lessons()]
        pi("undo", ids[0])
    end_run(shutil.copytree(folder / "stopped", folder / "killed"), "run")
    return folder


@pytest.fixture
def state(templates, tmp_path):
    return shutil.copytree(templates / "stopped", tmp_path / "state")


@pytest.fixture
def kept(state):
    """Each lesson's label and signals, by its id."""
    return dict(zip(ids_of(Pi(state)), lessons()[1:], strict=True))


def ids_of(pi):
    return [lesson["id"] for lesson in pi("lessons")["lessons"]]


def end_run(state, doing):
    """Leave the mark of a process that ended while the model was at work, or had done."""
    (state / "blackbox").write_text(f"{model_file().id} {doing}".ljust(32))


def assert_holds(pi, kept, model=None):
    assert list(zip(ids_of(pi), pi.labels(), strict=True)) == [(k, x[0]) for k, x in kept.items()]
    pi.assert_exact(model or model_bytes(), kept.values())


def assert_opens_with(state, kept):
    with holding(state) as pi:
        assert_holds(pi, kept)


def after_a_day(state):
    """The lessons, the status and the readout, once the daily check of the card has run."""
    with holding(state) as pi:
        pi.device.check_card()
        return pi("lessons"), pi("status"), pi.model.beta


@pytest.mark.parametrize("how", ["killed", "stopped"])
@pytest.mark.parametrize("kind", DAMAGES)
def test_one_damage_anywhere_loses_nothing(templates, kept, tmp_path, how, kind):
    random, template = np.random.default_rng(0), templates / how
    assert_opens_with(shutil.copytree(template, tmp_path / "sound"), kept)
    sound_lessons, sound_status, sound_beta = after_a_day(tmp_path / "sound")
    contents = sorted(path.read_bytes() for path in template.glob("copy1/[lm]*"))
    for path in files_in(template):
        for share in (0.0, *random.random(2), 1.0)[: 1 if kind == "a lost file" else None]:
            state = shutil.copytree(template, tmp_path / "damaged")
            DAMAGES[kind](state / path.relative_to(template), share)
            is_changed = (state / path.relative_to(template)).exists() and share < 1
            listed, status, beta = after_a_day(state)
            assert listed == sound_lessons, path
            assert status == sound_status | {"card": status["card"]}, path
            np.testing.assert_allclose(beta, sound_beta, rtol=0, atol=1e-9)
            if is_changed and path.parent != template:
                assert "replace the card" in status["card"]["warning"], (path, share)
            for copy in ("copy1", "copy2"):
                assert sorted(x.read_bytes() for x in state.glob(f"{copy}/[lm]*")) == contents
            shutil.rmtree(state)


@pytest.mark.parametrize("seed", range(4))
def test_a_flip_in_every_file_loses_nothing(state, kept, seed):
    random = np.random.default_rng(seed)
    for path in files_in(state):
        flip_bit(path, random.random())
    assert_opens_with(state, kept)


def test_what_both_copies_lost_is_named_and_a_pull_brings_it_back(state, kept, tmp_path):
    (pi := Pi(state))("pull", "--out", tmp_path / "pulled")
    for path in state.glob("copy*/lessons-000001-*"):
        fill_page(path, 0.5)
    lost = {x["id"]: x["label"] for x in pi("status")["card"]["lost"]}
    assert 1 <= len(lost) <= 2
    assert all(kept[key][0] == label for key, label in lost.items())
    assert_opens_with(state, {key: x for key, x in kept.items() if key not in lost})
    assert all(key[:8] in fieldelm("status", "--state", state).stdout for key in lost)
    pi("push", tmp_path / "pulled/model.felm")
    assert (set(ids_of(pi)), pi("status")["card"]["lost"]) == (kept.keys(), [])


def test_without_any_index_the_lessons_and_models_are_found(state, kept):
    for path in state.glob("copy*/index-*"):
        fill_page(path, 0)
    assert_opens_with(state, kept)
    assert Pi(state)("status")["previous"] == [model_file(seed=1).id]


@pytest.mark.parametrize("lost", [["index"], ["notes", "index"]])
def test_renames_relabels_and_settings_outlast_both_copies_of_a_file(state, kept, lost):
    pi = Pi(state)
    pi("rename", "rattle", "knock")
    pi("rename", "unbalanced", "wobble")
    pi("teach", "idle", "--lesson", list(kept)[1])
    pi("review", "--off")
    before = pi("lessons")
    for kind in lost:
        for path in state.glob(f"copy*/{kind}-*"):
            path.unlink()
        assert pi("lessons") == before
    assert {"knock", "wobble"} < set(pi("status")["classes"])
    assert "replace the card" in pi("status")["card"]["warning"]
    assert not pi("review")["keeping"]


def test_without_any_model_the_lessons_can_be_pulled(state, kept, tmp_path):
    for path in state.glob("copy*/model-*"):
        fill_page(path, 0.5)
    with holding(state) as pi:
        assert "copies on the card are damaged" in pi("status")["rolled_back"]
        with pytest.raises(FieldelmError, match=r"\(44\)"):
            pi("pull", "--out", tmp_path)
        assert len(list(tmp_path.glob("lessons/*/*.csv"))) == 44
        pi.push(model_bytes())
        assert_holds(pi, kept)


def test_a_damaged_lesson_of_version_1_is_named_and_the_rest_migrates(tmp_path):
    with closing(sqlite3.connect(shutil.copy(STORED / "fieldelm.sqlite", tmp_path))) as old, old:
        old.execute("UPDATE lessons SET samples = zeroblob(999)")
    status = Pi(tmp_path)("status")
    assert status["card"]["lost"] == [{"id": LESSON, "label": "rattle"}]
    assert status["model"] == "aeca1cb22955"
    assert (tmp_path / "fieldelm.old").stat().st_size > 10_000


@pytest.mark.parametrize("content", [bytes(9999), b""])
def test_a_store_of_version_1_that_cannot_be_read_is_named_and_kept(tmp_path, content):
    (tmp_path / "fieldelm.sqlite").write_bytes(content)
    with pytest.raises(FieldelmError, match="damaged"):
        Pi(tmp_path)("status")
    assert (tmp_path / "fieldelm.sqlite").read_bytes() == content


@pytest.mark.parametrize(("words", "code"), [("lessons", 1), ("run --wait --seconds=0.1", 0)])
def test_a_passing_lack_of_memory_deletes_nothing(state, kept, tmp_path, words, code):
    (tmp_path / "sitecustomize.py").write_text(NO_MEMORY)
    starved = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = fieldelm(*words.split(), "--state", state, exit_code=code, env=starved)
    assert "ran out" in done.stderr
    assert_opens_with(state, kept)
    status = Pi(state)("status")
    assert (len(status["previous"]), status["rolled_back"]) == (1, None)


@pytest.mark.parametrize("failing", ["numpy.linalg.solve", "os.fsync"])
def test_an_undo_that_fails_midway_changes_nothing(state, kept, monkeypatch, failing):
    def fail(*_):
        raise MemoryError if "solve" in failing else OSError(5, os.strerror(5))

    with holding(state) as pi:
        with monkeypatch.context() as patch, pytest.raises(FieldelmError, match="Nothing"):
            patch.setattr(failing, fail)
            pi("undo", next(iter(kept)))
        kept[pi.teach("idle", "idle")["id"]] = "idle", take("idle")
        assert_holds(pi, kept)
    assert_opens_with(state, kept)


def test_only_two_kills_in_a_row_ban_a_model_and_force_lifts_the_ban(state, kept):
    for doing in ("run", "done", "run"):
        end_run(state, doing)
        assert Pi(state)("status")["model"] == model_file().id
    end_run(state, "run")
    with holding(state) as pi:
        assert "killed twice" in pi("status")["rolled_back"]
        with pytest.raises(FieldelmError, match="--force"):
            pi.push(model_bytes())
        pi.push(model_bytes(), "--force")
        assert_holds(pi, kept)
        pi("rollback")
        pi.push(model_bytes())


def test_a_start_and_an_undo_cut_few_lessons(state, kept, monkeypatch):
    windows, run = [], onnxruntime.InferenceSession.run

    def counting(session, outputs, inputs, *options):
        windows.append(len(inputs["accel"]) if outputs == ["hidden"] else 0)
        return run(session, outputs, inputs, *options)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", counting)
    with holding(state) as pi:
        pi("undo", undone := list(kept)[39])
        known = len(model_file().manifest.known_scores)
        assert 0 < sum(windows) <= 4 * (13 + known)  # a lesson has 13
        del kept[undone]
        assert_holds(pi, kept)


def test_undoing_a_lesson_that_dwarfed_the_rest_stays_exact(tmp_path):
    teaching = json.loads(tampering.members_of(model_bytes())["manifest.json"])["teaching"]
    model = tampering.resealed(model_bytes(), teaching=teaching | {"new_class_weight": 1e9})
    with holding(tmp_path) as pi:
        pi.push(model)
        kept = {pi.teach("idle", "idle", 70)["id"]: ("idle", take("idle", 70))}
        pi("undo", pi.teach("huge", "running", 70)["id"])
        assert_holds(pi, kept, model)


def test_a_long_lesson_is_learned_in_parts_as_it_is_whole(state, kept):
    with holding(state) as pi:
        taught = pi.teach("idle", long := take("idle", 530))
        assert taught["windows"] > 2048
        kept[taught["id"]] = "idle", long
        assert_holds(pi, kept)
    assert_opens_with(state, kept)


def test_the_references_are_bounded_and_depend_on_what_remains_alone(state, kept, tmp_path):
    with holding(state) as pi:
        for seed in range(12):
            pi.teach("idle", "idle", 9, seed)
        for key in list(kept)[29:39]:
            pi("undo", key)
        pi("pull", "--out", tmp_path / "pulled")
    references = load(tmp_path / "pulled/model.felm").learner.snapshot().novelty.references
    assert np.array_equal(pi.model.novelty.references, references)
    assert len(references) == len(model_file().novelty.references) + MOST_TAUGHT
