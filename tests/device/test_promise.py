"""After any mix of operations, devices agree with each other and with a batch fit."""

import shutil
import tempfile
from contextlib import ExitStack
from functools import cache, reduce
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from edge.model.carrying import backups_in, carrying
from edge.model.lesson import Lesson
from edge.model.records import NO_RECORDS, Records, new_id
from edge.recordings import read_recordings
from fieldelm import FieldelmError, Model, load
from tests.support.commands import Pi, command
from tests.support.damage import DAMAGES, files_in
from tests.support.holding import holding
from tests.support.models import model_bytes, model_file, take

MODELS = [{"seed": 0}, {"seed": 1, "hidden": 64}, {"seed": 2, "window": 2.0}]
NAMES = ["idle", "running", "rattle", "né w", "hum"]
DEVICE, ANY, NAME = st.integers(0, 2), st.integers(0, 99), st.sampled_from(NAMES)


def one_of(choices, index):
    return list(choices)[index % len(choices)] if choices else None


@cache
def template():
    """A device that has had each model, so that few pushes wait for a trial."""
    folder = tempfile.TemporaryDirectory()
    for options in reversed(MODELS):
        Pi(folder.name).push(model_bytes(**options))
    return folder


class Promise(RuleBasedStateMachine):
    """Each rule says what its command must do. The samples and the undos are tracked here.

    A set, and a lesson that replaces another, come only from a stream, so they are given directly.
    """

    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.pis, self.holds = [None] * 3, [ExitStack() for _ in range(3)]
        self.models = {model_file(**options).id: options for options in MODELS}
        self.samples, self.replaces, self.sets, self.files = {}, {}, {}, []
        self.undone = [set() for _ in range(3)]  # as far as each device must know
        self.checked = [None] * 3
        for at in range(3):
            self._start(at, shutil.copytree(template().name, Path(self.scratch.name, str(at))))

    def teardown(self):
        try:
            self.share_among(among={0, 1, 2})
            self._all_agree()
        finally:
            for hold in self.holds:
                hold.close()
            self.scratch.cleanup()

    @rule(at=DEVICE, label=NAME, seconds=st.sampled_from([2, 3.3, 70]), replacing=st.none() | ANY)
    def teach(self, at, label, seconds, replacing):
        before, signals = self._labels(at), self._signals(seconds)
        if replaced := None if replacing is None else one_of(self._singles(at), replacing):
            key = self.pis[at].device.teach(Lesson.of(label, signals), True, replaced).id
            del before[replaced]
        else:
            key = self.pis[at].teach(label, signals)["id"]
        self.samples[key], self.replaces[key] = signals, replaced
        assert self._labels(at) == before | {key: label}

    @rule(at=DEVICE, index=ANY)
    def add_to_a_set(self, at, index):
        before, lesson = self._labels(at), Lesson.of("hum", signals := self._signals(2))
        sets = [x["id"] for x in self.pis[at]("lessons")["lessons"] if x["members"]]
        self.samples[lesson.id], self.sets[lesson.id] = signals, one_of(sets, index) or new_id()
        self.pis[at].device.add_to_set(self.sets[lesson.id], [lesson])
        assert self._labels(at) == before | {lesson.id: "hum"}

    @rule(at=DEVICE, index=ANY)
    def undo(self, at, index):
        listed, before = self.pis[at]("lessons"), self._labels(at)
        if key := one_of([x["id"] for x in listed["lessons"] + listed["changes"]], index):
            self.pis[at]("undo", key[:8])
            self.undone[at].add(key)
            gone = {x for x in before if key in (x, self.sets.get(x))}
            assert before.keys() - self._labels(at).keys() == gone

    @rule(at=DEVICE, index=ANY, new=NAME, is_undone=st.booleans())
    def rename(self, at, index, new, is_undone):
        pi, before = self.pis[at], self._labels(at)
        classes = pi("status")["classes"]
        try:
            renamed = pi("rename", old := one_of(classes, index), new)
        except FieldelmError:
            assert (self._labels(at), pi("status")["classes"]) == (before, classes)
            return
        assert self._labels(at) == {key: new if x == old else x for key, x in before.items()}
        assert set(pi("status")["classes"]) == {*classes, new} - {old}
        if is_undone:
            pi("undo", renamed["id"])
            assert (self._labels(at), pi("status")["classes"]) == (before, classes)

    @rule(at=DEVICE, index=ANY, label=NAME, is_undone=st.booleans())
    def relabel(self, at, index, label, is_undone):
        before, key = self._labels(at), one_of(self._singles(at), index)
        if key and before[key] != label:
            relabel = self.pis[at]("teach", label, "--new", "--lesson", key)
            assert self._labels(at) == before | {key: label}
            if is_undone:
                self.pis[at]("undo", relabel["id"])
                assert self._labels(at) == before

    @rule(at=DEVICE, options=st.sampled_from(MODELS))
    def push(self, at, options):
        before = self._labels(at)
        assert self.pis[at].push(model_bytes(**options))["model"] == model_file(**options).id
        assert self._labels(at) == before

    @rule(at=DEVICE, options=st.sampled_from(MODELS))
    def pull_and_carry_into_a_new_model(self, at, options):
        before, folder = self._labels(at), self._backup(at)
        found = read_recordings(folder / "lessons") if before else []
        taught = [Lesson.of(x.label, x.signals, x.lesson_id) for x in found]
        assert {lesson.id: lesson.label for lesson in taught} == before
        file = carrying(model_file(**options), taught, backups_in([folder / "lessons"]))
        Model(file).save(new := Path(self.scratch.name, "new.felm"))
        self.files += [new.read_bytes(), (folder / "model.felm").read_bytes()]
        self.pis[at]("push", new)
        assert self._labels(at) == before

    @rule(at=DEVICE, index=ANY)
    def push_an_old_file_from_any_device(self, at, index):
        if self.files:
            self.pis[at].push(one_of(self.files, index), "--force")

    @rule(at=DEVICE)
    def restore_onto_a_new_card(self, at):
        def knowledge():
            return self.pis[at]("status")["model"], self.pis[at]("lessons"), self._labels(at)

        before, backup = knowledge(), self._backup(at)
        self._start(at, Path(tempfile.mkdtemp(dir=self.scratch.name)))
        self.pis[at]("restore", backup)
        assert knowledge() == before

    @rule(among=st.sets(DEVICE, min_size=2))
    def share_among(self, among):
        shared = command("share", *(f"--state={self.pis[at].state}" for at in among))["devices"]
        assert len({device["knowledge"] for device in shared}) == 1
        for at in among:
            self.undone[at] = set().union(*(self.undone[other] for other in among))

    @rule(at=DEVICE)
    def rollback(self, at):
        if earlier := self.pis[at]("status")["previous"]:
            assert self.pis[at]("rollback")["model"] == earlier[0]
        else:
            with pytest.raises(FieldelmError, match="no earlier model"):
                self.pis[at]("rollback")

    @rule(at=DEVICE, kind=st.sampled_from(list(DAMAGES)), index=ANY, share=st.floats(0, 1))
    def damage_and_perhaps_restart(self, at, kind, index, share):
        """The device works on with it, until the daily check has mended the last one."""
        self.pis[at].device.check_card()
        before, files = self._labels(at), files_in(self.pis[at].state)
        DAMAGES[kind](one_of([x for x in files if x.name != "blackbox"], index), share)
        if index % 2:
            self._start(at, self.pis[at].state)
        assert self._labels(at) == before

    @invariant()
    def each_device_is_a_fresh_fit_of_its_lessons(self):
        for at, pi in enumerate(self.pis):
            if (model := pi.model) is self.checked[at]:
                continue
            self.checked[at], labels = model, self._labels(at)
            assert not self.undone[at] & {x for key in labels for x in (key, self.sets.get(key))}
            options, records = self.models[model.manifest.id], pi.device.view.records
            lessons = [(label, self.samples[key]) for key, label in labels.items()]
            pi.assert_exact(model_bytes(**options), lessons, records.new_names())
            file = model_file(**options).with_lessons(pi.device.lessons(list(labels)), records)
            fresh = Model(file).learner.snapshot()
            assert np.array_equal(model.normal.references, fresh.normal.references)
            assert np.array_equal(model.novelty.references, fresh.novelty.references)

    def _all_agree(self):
        undone = self.undone[0]
        kept = {key for key in self.samples if not undone & {key, self.sets.get(key)}}
        replaced = set()
        for key in kept:
            while key := self.replaces.get(key):
                replaced.add(key)
        assert self._labels(0).keys() == kept - replaced
        betas = []
        for at, pi in enumerate(self.pis):
            pi.push(model_bytes())
            assert self._labels(at) == self._labels(0)
            betas.append(pi.model.beta[:, np.argsort(pi.model.classes)])
        self.each_device_is_a_fresh_fit_of_its_lessons()
        assert np.abs(np.diff(betas, axis=0)).max() < 1e-6 * np.abs(betas).max()

    def _start(self, at, state):
        self.holds[at].close()
        self.pis[at] = self.holds[at].enter_context(holding(state))

    def _labels(self, at):
        """Of each lesson, also within a set, which the commands list as one."""
        return {lesson.id: lesson.label for lesson in self.pis[at].device.view.lessons}

    def _singles(self, at):
        return [key for key in self._labels(at) if key not in self.sets]

    def _signals(self, seconds):
        kind = one_of(["idle", "unbalanced", "bad_bearing"], len(self.samples))
        return take(kind, seconds, 500 + len(self.samples))

    def _backup(self, at):
        folder = Path(self.scratch.name, f"backup{at}")
        assert not [x for x in self.pis[at]("pull", "--out", folder)["warnings"] if "lacks" in x]
        assert load(folder / "model.felm").id == self.pis[at]("status")["model"]
        return folder


TestPromise = Promise.TestCase
TestPromise.settings = settings(max_examples=10, stateful_step_count=30)

LESSONS = [Lesson(str(at), name, "", 1, b"") for at, name in enumerate(NAMES)]


@st.composite
def histories(draw):
    """The records of three devices, each of which has heard some of the others' on the way."""
    devices, keys = [NO_RECORDS] * 3, [lesson.id for lesson in LESSONS] + ["set"]
    for step, at in enumerate(draw(st.lists(DEVICE, max_size=15))):
        own, lesson = devices[at], draw(st.sampled_from(LESSONS))
        keys.append(f"record {step}")
        devices[at] = draw(
            st.sampled_from(
                [
                    own.renaming(keys[-1], draw(NAME), draw(NAME), True, False),
                    own.relabelling(keys[-1], lesson.id, draw(NAME)),
                    own.giving([LESSONS[4]], "0", "set"),
                    own.undoing([draw(st.sampled_from(keys))]),
                    own.merged(devices[draw(DEVICE)]),
                ]
            )
        )
    return devices


@given(histories(), st.permutations([0, 1, 2, 0, 2]))
def test_records_merge_to_the_same_in_any_order_and_however_often(devices, order):
    first, second, third = devices
    merged = reduce(Records.merged, [devices[at] for at in order])
    assert merged == first.merged(second.merged(third))
    assert merged.labels(LESSONS) == third.merged(first).merged(second).labels(LESSONS)


def test_a_lesson_that_a_model_cannot_use_waits_for_one_that_can(tmp_path):
    signals = take("bad_bearing", 1.5)
    with holding(tmp_path) as pi:
        pi.push(model_bytes())
        pi.teach("rattle", signals)
        [waiting] = pi.push(model_bytes(**MODELS[2]))["lessons_unusable"]
        assert "shorter than the model's window" in waiting["unusable"]
        pi.assert_exact(model_bytes(**MODELS[2]), [])
        pi("rollback")
        pi.assert_exact(model_bytes(), [("rattle", signals)])
