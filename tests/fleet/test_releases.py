"""Which releases a device takes, with a real store and no network."""

import json
import stat
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from edge.device.device import Device
from edge.fleet.pieces import cut
from edge.fleet.release import Release, digest, sign, verify
from edge.fleet.updater import Updater
from edge.handlers import stored_router
from export.fleet import keys
from firmware_bridge.errors import FieldelmError, ModelRefusedError
from tests.support.models import model_bytes, model_file

KEY, STRANGER = (Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (1, 2))


def release(counter, model, key=KEY, group="line", **fields):
    return sign(
        Release(group, counter, "id", digest(model), **{"pieces": cut(model, 0)[0]} | fields), key
    )


@pytest.fixture
def device(tmp_path):
    with closing(Device(tmp_path / "state")) as opened:
        yield opened


def updater_of(device, key=KEY, group="line"):
    return Updater(device, stored_router(device).call, group, key and key.public_key(), print)


def offer(updater, message, model):
    updater.take_release(message)
    return deliver(updater, model)


def deliver(updater, model):
    _, index, pieces = cut(model, 0)
    for part, payload in [("index", index), *enumerate(pieces)]:
        if updater.download and updater.download.wanted == part:
            updater.take_part(updater.download, bytes(payload))
    return updater.outcome


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda model: model, "not signed"),
        (lambda model: json.loads(release(1, model))["release"].encode(), "not signed"),
        (lambda model: release(1, model, STRANGER), "does not match the key"),
        (lambda model: release(1, model).replace(b":1,", b":9,"), "does not match the key"),
        (lambda model: release(1, model, group="other"), "for the group other"),
        (lambda model: release(1, model, version=2), "newer fieldelm"),
        (lambda model: release(1, model, pieces=None), "another version"),
        (lambda model: release(1, model + b"x"), "not the one that was signed"),
    ],
)
def test_what_is_not_genuine_is_refused(device, make, words):
    outcome = offer(updater_of(device), make(model_bytes()), model_bytes())
    assert outcome.state == "refused"
    assert words in outcome.error
    assert device.view.model is None


def test_with_no_key_nothing_is_taken(device):
    outcome = offer(updater_of(device, key=None), release(1, model_bytes()), model_bytes())
    assert "--fleet-key" in outcome.error
    assert device.view.model is None


def test_a_replay_is_refused_even_after_a_restart(device):
    new, old = model_bytes(seed=1), model_bytes()
    assert offer(updater_of(device), release(5, new), new).state == "applied"
    for counter in (4, 5):
        assert "replay" in offer(updater_of(device), release(counter, old), old).error
    assert device.view.model.manifest.id == model_file(seed=1).id
    assert offer(updater_of(device, STRANGER), release(1, old, STRANGER), old).state == "applied"


def test_a_forgery_cannot_use_up_the_counter_or_cancel_a_download(device):
    updater, model = updater_of(device), model_bytes()
    updater.take_release(release(2, model))
    updater.take_release(release(99, model, STRANGER))
    updater.take_release(release(1, model))
    deliver(updater, b"something else")
    deliver(updater, model)
    assert (updater.outcome.state, updater.outcome.counter) == ("applied", 2)


def test_the_retained_release_does_not_undo_a_local_rollback(device):
    device.push(model_bytes())
    message = release(1, model_bytes(seed=1))
    offer(updater_of(device), message, model_bytes(seed=1))
    device.rollback()
    offer(updater_of(device), message, model_bytes(seed=1))
    assert device.view.model.manifest.id == model_file().id


def test_a_signed_model_still_meets_the_checks_of_a_push(device):
    damaged = model_bytes()[:-100]
    assert "truncated" in offer(updater_of(device), release(1, damaged), damaged).error


@given(st.integers(0, 250), st.integers(1, 255))
def test_no_changed_byte_changes_what_is_believed(place, flip):
    message = bytearray(release(7, b"model"))
    genuine = verify(bytes(message), KEY.public_key())
    message[place] ^= flip
    try:
        believed = verify(bytes(message), KEY.public_key())
    except ModelRefusedError:
        return
    assert believed == genuine  # as when a hexadecimal digit changed case


def test_the_key_is_made_once_kept_private_and_never_replaced(tmp_path):
    assert keys.public_key() == keys.public_key()
    [path] = tmp_path.rglob(keys.KEY_NAME)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text("damaged")
    with pytest.raises(FieldelmError, match="backup"):
        keys.public_key()
    assert path.read_text() == "damaged"


def test_the_counter_only_rises():
    assert [keys.next_counter(above) for above in (0, 0, 10, 3)] == [1, 2, 11, 12]
