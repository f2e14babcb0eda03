"""After any mix of operations, the readout is the batch fit of the lessons that remain."""

import tempfile
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from edge.device.device import Device
from edge.handlers import stored_router
from edge.model.archive import pack_model, unpack_model
from edge.model.learner import Learner
from edge.model.lesson import Lesson
from export.datasets import Dataset, load_dataset
from export.fitting.settings import Settings
from export.remote.backup import pull
from export.training.trainer import train_model
from firmware_bridge.errors import FieldelmError
from tests.support.damage import DAMAGES, files_in
from tests.support.exactness import assert_exact
from tests.support.models import model_bytes, saved_take, take, training_data

MODELS = [{"seed": 0}, {"seed": 1, "hidden": 64}, {"seed": 2, "window": 2.0}]
LABELS = {"idle": "idle", "running": "unbalanced", "rattle": "bad_bearing", "né w": "running"}


def retrained(pulled):
    """What ``train DATA PULLED/lessons`` gives."""
    for label in ("idle", "running"):
        saved_take(pulled / "data", label)
    lessons = load_dataset([pulled / "data", pulled / "lessons"]).lessons
    choices = Settings(method="oselm", window=1.0, options={"hidden": "48"})
    dataset = Dataset(training_data(), lessons, [])
    return pack_model(train_model(dataset, choices, score=False).file)


class Promise(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        # The trial in a child process has its own tests, and would take most of the time here.
        self.patch = mock.patch("edge.model.sandbox.try_out")
        self.patch.start()
        self.device = Device(self.folder / "state")
        self.lessons, self.models, self.pulls = {}, [], []
        self._push(model_bytes())

    def teardown(self):
        self.device.close()
        self.patch.stop()
        self.scratch.cleanup()

    @rule(
        label=st.sampled_from(list(LABELS)),
        seconds=st.sampled_from([2, 3.3, 12, 70]),
        day=st.integers(0, 9),
    )
    def teach(self, label, seconds, day):
        signals = take(LABELS[label], seconds, 500 + day)
        taught = self.device.teach(Lesson.of(label, signals), new=True)
        self.lessons[taught.id] = label, signals["accel"].values

    @precondition(lambda self: self.lessons)
    @rule(index=st.integers(0, 99))
    def undo(self, index):
        lesson_id = list(self.lessons)[index % len(self.lessons)]
        self.device.undo(lesson_id[:8])
        del self.lessons[lesson_id]

    @rule(options=st.sampled_from(MODELS))
    def push(self, options):
        self._push(model_bytes(**options))

    @precondition(lambda self: self.lessons)
    @rule()
    def pull_retrain_and_push(self):
        pulled = self.folder / "pulled"
        pull(stored_router(self.device), pulled)
        self.pulls += [(pulled / "model.felm").read_bytes(), retrained(pulled)]
        assert {each.id for each in unpack_model(self.pulls[-1]).lessons} == set(self.lessons)
        self._push(self.pulls[-1])

    @precondition(lambda self: self.pulls)
    @rule(index=st.integers(0, 99))
    def push_a_file_with_old_lessons(self, index):
        self._push(self.pulls[index % len(self.pulls)])

    @rule()
    def rollback(self):
        if len(self.models) == 1:
            with pytest.raises(FieldelmError, match="no earlier model"):
                self.device.rollback()
        else:
            self.device.rollback()
            self.models.pop()

    @rule()
    def restart(self):
        self.device.close()
        self.device = Device(self.folder / "state")

    @rule(kind=st.sampled_from(list(DAMAGES)), index=st.integers(0, 99), share=st.floats(0, 1))
    def damage(self, kind, index, share):
        """The device works on with it, until the daily check has mended the last one."""
        self.device.check_card()
        files = [x for x in files_in(self.folder / "state") if x.name != "blackbox"]
        DAMAGES[kind](files[index % len(files)], share)

    @invariant()
    def the_readout_is_the_batch_fit(self):
        view = self.device.view
        assert [entry.id for entry in view.lessons] == list(self.lessons)
        assert view.model.manifest.id == unpack_model(self.models[-1]).id
        assert_exact(view.model.classes, view.model.beta, self.models[-1], self.lessons.values())

    @invariant()
    def the_other_scores_are_those_of_a_fresh_build(self):
        lessons, model = list(self.device.pull()[2]), self.device.view.model
        fresh = Learner.of(unpack_model(self.models[-1]), lessons).snapshot()
        assert np.array_equal(model.normal.references, fresh.normal.references)
        assert np.array_equal(model.novelty.references, fresh.novelty.references)

    def _push(self, data):
        self.device.push(data)
        if not self.models or unpack_model(self.models[-1]).id != unpack_model(data).id:
            self.models = [*self.models[-9:], data]


TestPromise = Promise.TestCase
TestPromise.settings = settings(max_examples=12, stateful_step_count=20)


def test_another_device_gains_a_pulled_lesson_once_and_can_undo_it(tmp_path):
    signals = take("bad_bearing")
    with closing(Device(tmp_path / "first")) as first:
        first.push(model_bytes())
        lesson_id = first.teach(Lesson.of("rattle", signals), new=True).id
        pull(stored_router(first), tmp_path)
    data = retrained(tmp_path)
    with closing(Device(tmp_path / "second")) as second:
        assert [second.push(data).lessons_gained for _ in range(2)] == [1, 0]
        model = second.view.model
        assert_exact(model.classes, model.beta, data, [("rattle", signals["accel"].values)])
        second.undo(lesson_id)
        second.push(data)
        model = second.view.model
        assert_exact(model.classes, model.beta, data, [])


def test_a_lesson_that_a_model_cannot_use_waits_for_one_that_can(tmp_path):
    signals = take("bad_bearing", 1.5)
    with closing(Device(tmp_path)) as device:
        device.push(model_bytes())
        lesson_id = device.teach(Lesson.of("rattle", signals), new=True).id
        device.push(model_bytes(**MODELS[2]))
        view = device.view
        assert "shorter than the model's window" in view.unusable[lesson_id]
        assert_exact(view.model.classes, view.model.beta, model_bytes(**MODELS[2]), [])
        device.rollback()
        model = device.view.model
        assert_exact(
            model.classes, model.beta, model_bytes(), [("rattle", signals["accel"].values)]
        )
