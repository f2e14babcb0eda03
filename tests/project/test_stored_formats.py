"""What the first formats stored must open whole in every later release.

The files in version_1 came from the demo's simulated motor. Never write them again.
"""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import fieldelm
from edge.device.device import Device
from edge.recordings import read_recordings

STORED = Path(__file__).parent / "version_1"
LESSON, UNDONE = "570f7d65-c846-4847-917c-39f60dacec45", "54d7dc2c-ea64-4855-a5b1-e509368c4fe3"
BETA_SUMS = pytest.approx([0.072301, 0.264079, 0.418563, 0.032876], abs=1e-4)


def test_a_store(tmp_path):
    shutil.copy(STORED / "fieldelm.sqlite", tmp_path)
    assert_the_stored_state(tmp_path)


def assert_the_stored_state(folder):
    with closing(Device(folder)) as device:
        assert device.view.card.warning is None
        assert [(entry.id, entry.label) for entry in device.view.lessons] == [(LESSON, "rattle")]
        assert device.view.model.beta.sum(axis=0) == BETA_SUMS
        assert UNDONE in device.view.records.undone
        assert device.rollback().model == "27569246d976"


def test_a_pull():
    model = fieldelm.load(STORED / "model.felm")
    assert model.id == "aeca1cb22955"
    assert model.beta.sum(axis=0) == BETA_SUMS
    [lesson], [recording] = model.lessons, read_recordings(STORED / "lessons")
    assert lesson.id == recording.lesson_id == LESSON
    assert recording.signals["accel"].layout.unit == "g"
    assert np.array_equal(lesson.signals["accel"].values, recording.signals["accel"].values)
