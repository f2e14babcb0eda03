import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

import fieldelm
from tests.support import tampering as bad
from tests.support.models import model_bytes

REFUSED = 4  # the exit code


@pytest.fixture(scope="module")
def reopened(tmp_path_factory):
    """Loads a file's bytes, and gives those that the model then saves."""
    path = tmp_path_factory.mktemp("untrusted") / "model.felm"

    def reopen(data):
        path.write_bytes(data)
        fieldelm.load(path).save(path)
        return path.read_bytes()

    return reopen


def _with(data, members):
    return bad.zipped(bad.members_of(data) | members)


def _without(data, name):
    return bad.zipped({key: value for key, value in bad.members_of(data).items() if key != name})


def _swapped_classes(data):
    manifest = json.loads(bad.members_of(data)["manifest.json"])
    return _with(data, {"manifest.json": json.dumps(manifest | {"classes": ["c", "b", "a"]})})


def _with_node(data, node):
    graph = bad.graph_of(data)
    graph.graph.node.append(node)
    return bad.with_graph(data, graph)


def _resized(data, name, factor):
    array = np.frombuffer(bad.members_of(data)[name][128:], "<f8")
    shape = (96, -1) if name == "readout/b.npy" else -1
    return bad.resealed(data, {name: bad.npy(array.reshape(shape) * factor)})


LOOP = helper.make_node("Loop", [], [], body=helper.make_graph([], "body", [], []))
CASES = {
    "empty": (lambda data: b"", "no .felm zip"),
    "truncated": (lambda data: data[: len(data) // 2], "truncated"),
    "no manifest": (lambda data: _without(data, "manifest.json"), "no manifest.json"),
    "no graph": (lambda data: _without(data, "model.onnx"), "lacks model.onnx"),
    "tampered graph": (lambda data: _with(data, {"model.onnx": b"x"}), "hash"),
    "tampered manifest": (_swapped_classes, "changed after training"),
    "extra member": (lambda data: _with(data, {"run.sh": b""}), "hash"),
    "path upwards": (lambda data: _with(data, {"../../x.npy": b""}), "path .* not allowed"),
    "absolute path": (lambda data: _with(data, {"/etc/x.npy": b""}), "path .* not allowed"),
    "zip bomb": (
        lambda data: bad.zipped({"model.onnx": bytes(30_000_000)}, zipfile.ZIP_DEFLATED),
        "zip bomb",
    ),
    "deep manifest": (lambda data: _with(data, {"manifest.json": '{"a":' * 99_999}), "invalid"),
    "newer": (lambda data: bad.resealed(data, format_version=99), "newer.*Upgrade"),
    "newer windows": (lambda data: bad.resealed(data, preprocessing_version=2), "newer.*Upgrade"),
    "huge readout": (lambda data: bad.resealed(data, hidden=10**6), "hidden"),
    "pickle": (
        lambda data: bad.resealed(data, {"readout/b.npy": bad.npy([{}], allow_pickle=True)}),
        "b.npy",
    ),
    "NaN statistics": (lambda data: _resized(data, "readout/b.npy", np.nan), "NaN"),
    "no solution": (lambda data: _resized(data, "readout/a_upper.npy", -1), "no solution"),
    "wrong answers": (lambda data: _resized(data, "readout/b.npy", 2), "known answers"),
    "not ONNX": (lambda data: bad.resealed(data, {"model.onnx": b"\xff\xff"}), "not ONNX"),
    "outside weights": (lambda data: bad.with_outside_weights(data, "weights.bin"), "outside"),
    "loop": (lambda data: _with_node(data, LOOP), "loops"),
    "foreign operator": (
        lambda data: _with_node(data, helper.make_node("Run", [], [], domain="x")),
        "outside the ONNX standard",
    ),
    "no lesson": (lambda data: bad.resealed(data, {"lessons/a.msgpack": b"x"}), "no lesson"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_bad_file_is_refused_with_its_cause(reopened, case):
    damage, cause = CASES[case]
    with pytest.raises(fieldelm.FieldelmError, match=cause) as refusal:
        reopened(damage(model_bytes()))
    assert refusal.value.exit_code == REFUSED


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "big.felm").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(fieldelm.FieldelmError, match="too large"):
        fieldelm.load(tmp_path / "big.felm")


@given(st.data())
def test_a_changed_byte_is_refused_or_changes_nothing(reopened, data):
    original = model_bytes()
    changed = bytearray(original)
    near_the_headers = st.integers(0, 3000) | st.integers(len(original) - 600, len(original) - 1)
    changed[data.draw(near_the_headers)] ^= data.draw(st.integers(1, 255))
    try:
        assert reopened(bytes(changed)) == original
    except fieldelm.FieldelmError as refusal:
        assert refusal.exit_code == REFUSED


def test_a_file_that_was_unzipped_and_zipped_again_still_opens(reopened):
    deflated = bad.zipped(bad.members_of(model_bytes()), zipfile.ZIP_DEFLATED)
    assert reopened(deflated) == model_bytes()
