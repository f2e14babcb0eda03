"""Lessons shape a new model and stay lessons, and a device takes only a model that is no worse."""

import numpy as np
import pytest

import fieldelm
from edge.model.lesson import Lesson
from edge.model.records import NO_RECORDS
from tests.support.ridge import batch_ridge, relative_error
from tests.support.tones import RATE_HZ, SMALL, saved, take, takes, tone

OSELM = ("--method", "oselm", "--window", 1, "--hop", 0.5, "--option", "hidden=64", "--no-score")


def windows(signals, hop=RATE_HZ):
    samples = signals["accel"].values
    return np.array([samples[i : i + RATE_HZ] for i in range(0, len(samples) - RATE_HZ + 1, hop)])


def lessons_of(labels, groups):
    return [Lesson.of(label, tone(label, group)) for label in labels for group in groups]


@pytest.fixture(scope="module")
def plain(data):
    return fieldelm.train(data, window=1, options={"hidden": 256}, score=False)


@pytest.fixture
def state(tmp_path):
    return "--state", tmp_path / "state"


@pytest.fixture
def pulled(run, plain, state, tmp_path):
    """Gives a device these lessons, and pulls them."""

    def pulled(lessons):
        fieldelm.Model(plain.file.with_lessons(lessons)).save(tmp_path / "old.felm")
        run("push", tmp_path / "old.felm", *state)
        run("pull", "--out", tmp_path / "pulled", *state)
        return tmp_path / "pulled" / "lessons"

    return pulled


def test_lessons_shape_the_features_and_stay_out_of_the_readout(run_json, data, pulled, out):
    lessons = lessons_of(["shrill", "mid"], ["dee"])
    folder = pulled(lessons)
    without = run_json("train", data, "--out", out, *OSELM)
    probe = {"accel": windows(tone("shrill"))}
    before = fieldelm.load(out).hidden(probe)
    result = run_json("train", data, folder, folder.parent, "--out", out, *OSELM)
    model = fieldelm.load(out)
    assert (result["lessons"], result["classes"]) == (2, [*without["classes"], "shrill"])
    assert {lesson.id for lesson in model.lessons} == {lesson.id for lesson in lessons}
    assert not np.allclose(model.hidden(probe), before)

    undone = fieldelm.Model(model.file.with_lessons([], NO_RECORDS))
    cut = [windows(one.signals, hop=RATE_HZ // 2) for one in takes()]
    hidden, labels = model.hidden({"accel": np.vstack(cut)}), np.repeat([0, 1, 2], 3 * len(cut[0]))
    expected = batch_ridge(hidden, labels, 1.0, 3, model.manifest.training["ridge"])
    assert relative_error(undone.beta, expected) < 1e-6


def test_an_undone_lesson_is_unknown_again_though_it_shaped_the_model(run, data, pulled, out):
    run("train", data, pulled(lessons_of(["shrill"], "de")), "--out", out, *SMALL, "--no-score")
    model, probe = fieldelm.load(out), {"accel": windows(tone("shrill", "new"))}
    assert {(x.label, x.unknown) for x in model.classify(probe)} == {("shrill", False)}
    undone = fieldelm.Model(model.file.with_lessons([], NO_RECORDS))
    assert undone.classes == ["fast", "mid", "slow"]
    assert all(window.unknown for window in undone.classify(probe))


def test_a_lesson_too_short_for_the_new_window_is_kept_and_named(run, data, pulled, out):
    lesson = Lesson.of("mid", tone("mid", "dee", seconds=1.2))
    done = run("train", data, pulled([lesson]), "--out", out, *SMALL, "--window", 2, "--no-score")
    assert f"Lesson {lesson.id[:8]} is kept, but this model cannot learn it" in done.stderr
    assert len(fieldelm.load(out).lessons) == 1


def test_lessons_alone_make_a_model_which_can_be_retrained_with_no_data(
    run, run_json, pulled, tmp_path, out
):
    result = run_json("train", pulled(lessons_of(["slow", "fast"], "def")), "--out", out, *SMALL)
    assert (result["lessons"], result["held_out"]["recall"]) == (6, {"fast": 1, "slow": 1})
    assert result["held_out"]["optimistic"] == ["fast", "slow"]  # they were taught in one day
    model = fieldelm.load(out)
    assert model.manifest.classes == ()
    assert set(model.predict({"accel": windows(tone("fast", "new"))})) == {"fast"}

    state = "--state", tmp_path / "another"
    run("push", out, *state)
    assert run_json("retrain", *state)["pushed"]


def test_retrain_pushes_a_model_that_is_no_worse_and_keeps_the_lessons(
    run, run_json, data, plain, pulled, state
):
    pulled(lessons_of(["shrill", "mid"], "de"))
    lines = run("retrain", data, *state).stdout.splitlines()
    assert ["shrill", "recognised", "100.0%", "100.0%"] in [line.split() for line in lines]
    status = run_json("status", *state)
    assert lines[-1] == f"Model {status['model']} is no worse than {plain.id}, and is now active."
    assert len(run_json("lessons", *state)["lessons"]) == 4


def test_an_earlier_pull_among_the_data_takes_back_no_correction(run, data, pulled, state):
    stale, by_hand, *_ = lessons = [
        Lesson.of("slow", tone("mid", "d")),
        Lesson.of("slow", tone("fast", "d")),
        *lessons_of(["mid"], "e"),
    ]
    folder, device = pulled(lessons), fieldelm.connect(state[1])
    device.teach("mid", lesson=stale.id)
    (folder / "fast").mkdir()
    for path in list(folder.glob(f"slow/*{by_hand.id}*")):
        path.rename(folder / "fast" / path.name)
    run("retrain", data, folder, *state)
    labels = {lesson["id"]: lesson["label"] for lesson in device.lessons()}
    assert (labels[stale.id], labels[by_hand.id]) == ("mid", "fast")


def test_a_fold_with_no_limit_misses_no_fault_and_blames_no_sensor(run, pulled, out):
    folder = pulled([*lessons_of(["mid"], "d"), *lessons_of(["shrill"], "de")])
    done = run("train", folder, "--out", out, "--option", "hidden=256", "--fault", "shrill")
    assert "too little normal running for a limit" in done.stderr
    assert "sensor fault" not in done.stdout


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (("fast", "mid", "slow"), "'mid' is recognised in"),
        (("fast", "mid"), "lacks the class slow"),
    ],
)
def test_retrain_leaves_the_device_alone_if_the_new_model_is_worse(
    run, run_json, plain, pulled, state, tmp_path, out, labels, cause
):
    pulled(lessons_of(["mid"], "d"))
    swapped = [
        take(label, group, kind)
        for label, kind in zip(labels, ("mid", "fast", "slow"), strict=False)
        for group in "ab"
    ]
    done = run("retrain", saved(tmp_path / "swapped", swapped), *state, "--out", out, exit_code=4)
    assert cause in done.stdout
    assert run_json("status", *state)["model"] == plain.id != fieldelm.load(out).id


def test_retrain_refuses_to_forget_the_recordings(run, data, pulled, state):
    pulled([])
    assert "no lessons" in run("retrain", data, *state, exit_code=1).stderr
    pulled(lessons_of(["mid"], "de"))
    assert "Give those recordings as DATA" in run("retrain", *state, exit_code=2).stderr
