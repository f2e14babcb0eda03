"""After any mix of operations, devices agree with each other and with a batch fit."""

import tempfile
from contextlib import closing
from functools import reduce
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from edge.device.device import Device
from edge.handlers import stored_router
from edge.model.archive import pack_model, read_model_file
from edge.model.carrying import backups_in, carrying
from edge.model.learner import Learner
from edge.model.lesson import Lesson
from edge.model.records import NO_RECORDS, Records, new_id
from edge.recordings import read_recordings
from export.remote.backup import pull, restore
from export.remote.sharing import share
from firmware_bridge.errors import FieldelmError
from tests.support.damage import DAMAGES, files_in
from tests.support.exactness import assert_exact
from tests.support.models import model_bytes, model_file, take

MODELS = [{"seed": 0}, {"seed": 1, "hidden": 64}, {"seed": 2, "window": 2.0}]
NAMES = ["idle", "running", "rattle", "né w", "hum"]
DEVICE, ANY, NAME = st.integers(0, 2), st.integers(0, 99), st.sampled_from(NAMES)


def one_of(choices, index):
    return list(choices)[index % len(choices)] if choices else None


class Promise(RuleBasedStateMachine):
    """Each rule says what its operation must do. The samples and the undos are tracked here."""

    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        # The trial in a child process has its own tests, and would take most of the time here.
        self.patch = mock.patch("edge.model.sandbox.try_out")
        self.patch.start()
        self.folders = [self._new_folder() for _ in range(3)]
        self.devices = [Device(folder) for folder in self.folders]
        self.models = {model_file(**options).id: model_bytes(**options) for options in MODELS}
        self.samples, self.replaces, self.sets, self.files = {}, {}, {}, []
        self.undone = [set() for _ in range(3)]  # as far as each device must know
        self.checked = [None] * 3
        for device in self.devices:
            device.push(model_bytes())

    def teardown(self):
        try:
            self.share_among(among={0, 1, 2})
            self._all_agree()
        finally:
            for device in self.devices:
                device.close()
            self.patch.stop()
            self.scratch.cleanup()

    @rule(at=DEVICE, label=NAME, seconds=st.sampled_from([2, 3.3, 70]), replacing=st.none() | ANY)
    def teach(self, at, label, seconds, replacing):
        before, lesson = self._labels(at), self._lesson(label, seconds)
        replaced = None if replacing is None else one_of(self._singles(at), replacing)
        self.devices[at].teach(lesson, new=True, replaces=replaced)
        self.replaces[lesson.id] = replaced
        before.pop(replaced, None)
        assert self._labels(at) == before | {lesson.id: label}

    @rule(at=DEVICE, index=ANY, drops=st.booleans())
    def add_to_a_set(self, at, index, drops):
        before, lesson = self._labels(at), self._lesson("hum", 2)
        set_id = one_of([x.id for x in self.devices[at].view.listed() if x.members], index)
        set_id = set_id or new_id()
        dropped = [key for key in before if self.sets.get(key) == set_id][:drops]
        self.devices[at].add_to_set(set_id, [lesson], dropped)
        self.sets[lesson.id] = set_id
        self.undone[at] |= set(dropped)
        kept = {key: label for key, label in before.items() if key not in dropped}
        assert self._labels(at) == kept | {lesson.id: "hum"}

    @rule(at=DEVICE, index=ANY)
    def undo(self, at, index):
        view, before = self.devices[at].view, self._labels(at)
        if key := one_of([x.id for x in (*view.listed(), *view.changes())], index):
            self.devices[at].undo(key[:8])
            self.undone[at].add(key)
            gone = {x for x in before if key in (x, self.sets.get(x))}
            assert before.keys() - self._labels(at).keys() == gone

    @rule(at=DEVICE, index=ANY, new=NAME, is_undone=st.booleans())
    def rename(self, at, index, new, is_undone):
        device, before = self.devices[at], self._labels(at)
        classes = device.view.classes
        try:
            renamed = device.rename(old := one_of(classes, index), new)
        except FieldelmError:
            assert (self._labels(at), device.view.classes) == (before, classes)
            return
        assert self._labels(at) == {key: new if x == old else x for key, x in before.items()}
        assert set(device.view.classes) == {*classes, new} - {old}
        if is_undone:
            device.undo(renamed.id)
            assert (self._labels(at), device.view.classes) == (before, classes)

    @rule(at=DEVICE, index=ANY, label=NAME, is_undone=st.booleans())
    def relabel(self, at, index, label, is_undone):
        before, key = self._labels(at), one_of(self._singles(at), index)
        if key and before[key] != label:
            relabel = self.devices[at].relabel(key, label, new=True)
            assert self._labels(at) == before | {key: label}
            if is_undone:
                self.devices[at].undo(relabel.id)
                assert self._labels(at) == before

    @rule(at=DEVICE, options=st.sampled_from(MODELS))
    def push(self, at, options):
        before = self._labels(at)
        assert self.devices[at].push(model_bytes(**options)).model == model_file(**options).id
        assert self._labels(at) == before

    @rule(at=DEVICE, options=st.sampled_from(MODELS))
    def pull_and_carry_into_a_new_model(self, at, options):
        before, folder = self._labels(at), self._backup(at)
        found = read_recordings(folder / "lessons") if before else []
        taught = [Lesson.of(x.label, x.signals, x.lesson_id) for x in found]
        assert {lesson.id: lesson.label for lesson in taught} == before
        file = carrying(model_file(**options), taught, backups_in([folder / "lessons"]))
        self.files += [pack_model(file), (folder / "model.felm").read_bytes()]
        self.devices[at].push(self.files[-2])
        assert self._labels(at) == before

    @rule(at=DEVICE, index=ANY)
    def push_an_old_file_from_any_device(self, at, index):
        if self.files:
            self.devices[at].push(one_of(self.files, index), force=True)

    @rule(at=DEVICE)
    def restore_onto_a_new_card(self, at):
        before, backup = self.devices[at].view, self._backup(at)
        self.devices[at].close()
        self.folders[at] = self._new_folder()
        self.devices[at] = Device(self.folders[at])
        restore(stored_router(self.devices[at]), backup)
        view = self.devices[at].view
        assert (view.model_id, view.lessons) == (before.model_id, before.lessons)
        assert (view.changes(), view.replaced()) == (before.changes(), before.replaced())

    @rule(among=st.sets(DEVICE, min_size=2))
    def share_among(self, among):
        replies = share({at: stored_router(self.devices[at]) for at in among})
        assert len({reply.knowledge for reply in replies.values()}) == 1
        for at in among:
            self.undone[at] = set().union(*(self.undone[other] for other in among))

    @rule(at=DEVICE)
    def rollback(self, at):
        if earlier := self.devices[at].view.models[1:]:
            assert self.devices[at].rollback().model == earlier[0].id
        else:
            with pytest.raises(FieldelmError, match="no earlier model"):
                self.devices[at].rollback()

    @rule(at=DEVICE, kind=st.sampled_from(list(DAMAGES)), index=ANY, share=st.floats(0, 1))
    def damage_and_perhaps_restart(self, at, kind, index, share):
        """The device works on with it, until the daily check has mended the last one."""
        self.devices[at].check_card()
        before, files = self._labels(at), files_in(self.folders[at])
        DAMAGES[kind](one_of([x for x in files if x.name != "blackbox"], index), share)
        if index % 2:
            self.devices[at].close()
            self.devices[at] = Device(self.folders[at])
        assert self._labels(at) == before

    @invariant()
    def each_device_is_a_fresh_fit_of_its_lessons(self):
        for at, device in enumerate(self.devices):
            if (model := device.view.model) is self.checked[at]:
                continue
            self.checked[at], labels = model, self._labels(at)
            assert not self.undone[at] & {x for key in labels for x in (key, self.sets.get(key))}
            lessons = [(label, self.samples[key]["accel"].values) for key, label in labels.items()]
            data, names = self.models[model.manifest.id], device.settle().renamed
            assert_exact(model.classes, model.beta, data, lessons, names)
            file = next(x for x in (model_file(**o) for o in MODELS) if x.id == model.manifest.id)
            taught = [Lesson.of(label, self.samples[key], key) for key, label in labels.items()]
            fresh = Learner.of(file.with_lessons([], device.view.records), taught).snapshot()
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
        for at, device in enumerate(self.devices):
            device.push(model_bytes())
            assert self._labels(at) == self._labels(0)
            betas.append(device.view.model.beta[:, np.argsort(device.view.classes)])
        self.each_device_is_a_fresh_fit_of_its_lessons()
        assert np.abs(np.diff(betas, axis=0)).max() < 1e-6 * np.abs(betas).max()

    def _labels(self, at):
        return {lesson.id: lesson.label for lesson in self.devices[at].view.lessons}

    def _singles(self, at):
        return [key for key in self._labels(at) if key not in self.sets]

    def _lesson(self, label, seconds):
        kind = one_of(["idle", "unbalanced", "bad_bearing"], len(self.samples))
        lesson = Lesson.of(label, signals := take(kind, seconds, 500 + len(self.samples)))
        self.samples[lesson.id] = signals
        return lesson

    def _new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch.name))

    def _backup(self, at):
        folder = Path(self.scratch.name, f"backup{at}")
        assert not [
            x for x in pull(stored_router(self.devices[at]), folder).warnings if "lacks" in x
        ]
        assert read_model_file(folder / "model.felm").id == self.devices[at].view.model_id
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
    with closing(Device(tmp_path)) as device:
        device.push(model_bytes())
        device.teach(Lesson.of("rattle", signals), new=True)
        [waiting] = device.push(model_bytes(**MODELS[2])).lessons_unusable
        assert "shorter than the model's window" in waiting.unusable
        assert_exact(device.view.classes, device.view.model.beta, model_bytes(**MODELS[2]), [])
        device.rollback()
        lessons = [("rattle", signals["accel"].values)]
        assert_exact(device.view.classes, device.view.model.beta, model_bytes(), lessons)
