import json
import shutil

import numpy as np
import onnxruntime
import pytest

import fieldelm
from tests.support.cli import fieldelm as in_own_process
from tests.support.ridge import batch_ridge, relative_error
from tests.support.tones import RATE_HZ, SMALL, saved, take, takes, tone


def windows(signals, hop=RATE_HZ):
    samples = signals["accel"].values
    return np.array([samples[i : i + RATE_HZ] for i in range(0, len(samples) - RATE_HZ + 1, hop)])


def trained(data, **options):
    return fieldelm.train(data, window=1, options={"hidden": 256}, score=False, **options)


def test_train_ends_with_the_score_the_matrix_and_the_size(data, out):
    done = in_own_process("train", data, "--out", out, *SMALL)
    assert "Accuracy: 100.0% of 54 windows from held-out groups, in 3 folds" in done.stdout
    assert ["mid", "0", "18", "0", "100.0%"] in [line.split() for line in done.stdout.splitlines()]
    assert done.stdout.endswith(f"3 classes, size {out.stat().st_size / 1e6:.1f} MB\n")
    assert "Scoring held-out folds" in done.stderr
    assert set(fieldelm.load(out).predict({"accel": windows(tone("mid", "new"))})) == {"mid"}


def test_the_seed_alone_decides_the_model(run_json, data, out, tmp_path):
    result = run_json("train", data, "--out", out, *SMALL, "--no-score")
    assert result["classes"] == ["fast", "mid", "slow"]
    moved = shutil.copytree(data, tmp_path / "moved")
    trained(moved).save(tmp_path / "again.felm")
    assert (tmp_path / "again.felm").read_bytes() == out.read_bytes()
    assert trained(data).id == result["model"] != trained(data, seed=1).id


def test_the_readout_is_a_batch_fit_on_the_graphs_own_rows(data):
    model = trained(data, method="oselm", hop=0.5)
    cut = [windows(one.signals, hop=RATE_HZ // 2) for one in takes()]
    labels = np.repeat([0, 1, 2], 3 * len(cut[0]))
    hidden = model.hidden({"accel": np.vstack(cut)})
    expected = batch_ridge(hidden, labels, 1.0, 3, model.manifest.training["ridge"])
    assert relative_error(model.beta, expected) < 1e-6


def test_channels_may_be_typed_in_any_case_and_order(data):
    assert trained(data, channels="AZ, ax").manifest.contract.sensors[0].channels == ("ax", "az")


@pytest.mark.parametrize(
    ("seconds", "groups", "kind", "length"),
    [(6, "abc", "fixed", 2), (1.5, "abcde", "take", 1.5), (3, "ab", "fixed", 1.5)],
)
def test_the_window_is_chosen_from_the_data(tmp_path, seconds, groups, kind, length):
    saved(tmp_path, takes(groups=groups, seconds=seconds))
    window = fieldelm.train(tmp_path, method="iirvfl", score=False).manifest.contract.window
    assert (window.kind, window.seconds) == (kind, pytest.approx(length))


def test_export_writes_what_the_lessons_taught(run_json, data, out):
    model, new = trained(data), {"accel": windows(tone("shrill")).astype(np.float32)}
    model.learn(new, ["shrill"] * 6)
    model.save(out)
    result = run_json("export", out, "--out", out.with_suffix(".onnx"))
    assert result["inputs"] == {"accel": [50, 3]}
    session = onnxruntime.InferenceSession(out.with_suffix(".onnx"))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes
    np.testing.assert_allclose(session.run(["scores"], new)[0], model.scores(new), atol=1e-4)


def test_python_reports_what_was_skipped_as_a_warning(data, tmp_path):
    saved(tmp_path, [take("mid", "dee", seconds=0.5)])
    with pytest.warns(UserWarning, match="shorter than the window .* skipped: 1"):
        trained([data, tmp_path])
