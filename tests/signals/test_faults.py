"""Each fault is found, and healthy signals that look like it are left alone."""

import msgspec
import numpy as np
import pytest

from edge.contract import Profile
from edge.recordings import read_recordings
from edge.signals.faults import profile_of
from edge.signals.windows import cut, faults_in
from tests.support.needs import need_data
from tests.support.signals import GRAVITY, contract_of, frames, motion, room, spec_of, swinging

SWING, REST = swinging(seconds=1), swinging(seconds=1, size=0)
HARD = swinging(seconds=1, size=6 * 9.81)
EVEN = np.indices((24, 32)).sum(axis=0).ravel() % 2 == 0


def faults(signal, profile=None):
    signals = {"sensor": signal}
    [found] = cut(signals, contract_of(signals, profile=profile or Profile())).faults
    return {fault.kind: fault.message for fault in found}


def trained_on(*windows):
    return profile_of(windows, spec_of("accel", motion(windows[0])))


@pytest.mark.parametrize("values", [SWING, REST])
@pytest.mark.parametrize(
    ("one_g", "named"),
    [(1, "probably g"), (1000, "probably mg"), (16384, "probably raw counts")],
)
def test_an_undeclared_unit_is_named_by_its_resting_magnitude(values, one_g, named):
    message = faults(motion(values / 9.81 * one_g), trained_on(REST, SWING))["unit"]
    assert message.index(named) < message.index("probably m/s2")


def test_a_wrong_unit_shows_while_the_sensor_is_turned_over():
    turn = np.linspace(0, 2 * np.pi, 100)
    in_g = np.column_stack([np.sin(turn), 0 * turn, np.cos(turn)]) + (REST - GRAVITY) / 10
    assert "unit" in faults(motion(in_g), trained_on(REST))
    assert not faults(motion(in_g * 9.81), trained_on(REST))


def test_raw_counts_at_another_range_are_noticed_at_rest():
    counts = REST / 9.81 * 16384
    assert "range" in faults(motion(counts / 2), trained_on(counts))["unit"]
    assert not faults(motion(counts * 1.12), trained_on(counts))


def test_a_source_without_gravity_has_no_resting_magnitude():
    profile = trained_on(SWING - GRAVITY, REST - GRAVITY, HARD - GRAVITY)
    assert profile.resting_magnitude is None
    assert not faults(motion(REST - GRAVITY), profile)


@pytest.mark.parametrize(("trained", "said"), [(0, "hold no gravity"), (1, "hold gravity")])
def test_gravity_on_one_side_only_is_named(trained, said):
    both = [SWING, SWING - GRAVITY]
    spec = msgspec.structs.replace(spec_of("accel", motion(SWING)), unit="m/s2")
    spec = msgspec.structs.replace(spec, profile=profile_of([both[trained]], spec))
    assert not faults_in("accel", motion(both[trained]), spec)
    [fault] = faults_in("accel", motion(both[1 - trained]), spec)
    assert fault.kind == "gravity"
    assert said in fault.message


def test_hard_motion_is_no_fault():
    assert not faults(motion(HARD), trained_on(REST))


@pytest.mark.parametrize("limits", [(-19.62, 19.62), (-19.62, 19.6194), (-100, 19.62)])
def test_clipping_is_found_with_its_level(limits):
    one_sided = np.abs(HARD) if limits[0] == -100 else HARD
    assert (
        "clipping at 19.62" in faults(motion(one_sided.clip(*limits)), trained_on(HARD))["clipping"]
    )


def test_clipping_that_training_had_is_a_fault_only_at_a_lower_level():
    profile = Profile(peak=40.0, usual_faults=("clipping",))
    assert not faults(motion(HARD.clip(-40, 40)), profile)
    assert "clipping" in faults(motion(HARD.clip(-20, 20)), profile)


@pytest.mark.parametrize("values", [REST.round(1), SWING.round(0), (SWING / 9.81).round(2)])
def test_coarse_steps_are_not_clipping(values):
    assert "clipping" not in faults(motion(values))


@pytest.mark.parametrize("step", [0.004, 0.01])
def test_the_peaks_of_a_strong_hum_never_pile_up_by_chance(step):
    hum = (swinging(hz=19.3, seconds=2000, size=6) - GRAVITY) / 9.81 + [1, 0, 0]
    signals = {"sensor": motion(np.rint(hum / step) * step)}
    contract = contract_of(signals, seconds=2, hop_s=2, profile=Profile(1.0, 1.0))
    assert not any(cut(signals, contract).faults)


def test_a_frozen_sensor_is_found_unless_training_had_it():
    stuck = np.vstack([SWING[:40], np.tile(SWING[40], (60, 1))])
    assert list(faults(motion(stuck))) == ["frozen"]
    assert list(faults(frames(room(1).repeat(8, axis=0)))) == ["frozen"]
    assert not faults(motion(stuck), Profile(usual_faults=("frozen",)))


def test_a_steady_thermometer_is_not_frozen():
    assert not faults(motion(np.full((100, 1), 21.5), channels=("temp",)))


def test_a_missing_value_spoils_its_window_and_never_reaches_the_graph():
    values = swinging(seconds=2)
    values[150] = np.nan
    signals = {"accel": motion(values)}
    windows = cut(signals, contract_of(signals))
    assert [[fault.kind for fault in found] for found in windows.faults] == [[], ["missing"]]
    assert np.isfinite(windows.inputs["accel"]).all()


@pytest.mark.parametrize("page", [EVEN, ~EVEN])
@pytest.mark.parametrize("broken", [0, room(1), room(8) + 5])
def test_a_lasting_chessboard_is_a_fault(page, broken):
    assert "chessboard" in faults(frames(np.where(page, broken, room(8))))


def test_a_brief_chessboard_is_motion():
    values = room(8)
    values[3:5, EVEN] += 5
    assert not faults(frames(values))


def test_a_frame_of_misread_frost_is_not_repaired():
    found = faults(frames(room(8) + 485))
    assert {"out of range", "missing"} == set(found)


def test_a_take_is_surveyed_without_a_model():
    whole = motion(np.vstack([swinging(), HARD.clip(-19.62, 19.62)]))
    whole.times[200:] += 1
    assert [fault.kind for fault in faults_in("accel", whole)] == ["clipping", "gaps"]
    assert faults_in("accel", motion(SWING[:1])) == []


@pytest.mark.parametrize("name", ["borealtc", "shoulder-watch", "mlx90640-actions"])
def test_real_recordings_raise_no_alarm(name):
    for recording in read_recordings(need_data(f"recordings/{name}")):
        for sensor, signal in recording.signals.items():
            assert faults_in(sensor, signal) == [], recording.name
