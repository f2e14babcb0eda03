"""Which classes are faults, and how alarms are scored."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import fieldelm
from edge.signals.signal import Signal
from tests.support.tones import RATE_HZ, SMALL, saved, take, tone

QUICK = (*SMALL, "--no-score")


def running(groups="abc", label="pump", seconds=20):
    return [take(label, group, "mid", seconds=seconds) for group in groups]


def belt(group):
    """The running machine, shaking three times as hard and at another pitch."""
    signal = tone("fast", group, 20)["accel"]
    signals = {"accel": replace(signal, values=3 * signal.values - [0, 0, 2])}
    return replace(take("belt", group, "fast"), signals=signals)


def alarms_of(path, recording):
    results = fieldelm.load(path).stream().feed({"accel": recording.signals["accel"].values})
    return [x.label for x in results if x.type == "alarm" and x.phase == "start"]


@pytest.fixture(scope="module")
def watcher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watcher")
    model = fieldelm.train(saved(folder / "data", running()), window=1, score=False)
    model.save(folder / "pump.felm")
    return folder / "pump.felm"


def test_a_named_fault_is_recognised_and_still_alarms(run, run_json, tmp_path, out):
    data = saved(tmp_path / "data", [*running(), belt("a"), belt("b")])
    assert (
        "Normal: belt, pump. For a class that should alarm"
        in run("train", data, "--out", out, *QUICK).stdout
    )
    assert alarms_of(out, belt("new")) == []
    result = run_json("train", data, "--out", out, *SMALL, "--fault", "belt")
    scored = result["held_out"]["anomaly"]
    assert (result["normal"], scored["faults"], scored["misses"]) == (["pump"], 2, 0)
    assert (alarms_of(out, belt("new")), alarms_of(out, running(["new"])[0])) == (["belt"], [])
    same = fieldelm.train(data, window=1, options={"hidden": 256}, fault="belt", score=False)
    assert same.manifest.anomaly == fieldelm.load(out).manifest.anomaly


def test_a_taught_fault_stays_a_fault_when_it_joins_the_data(run, watcher, tmp_path, out):
    state, data = ("--state", tmp_path / "state"), saved(tmp_path / "data", [*running(), belt("a")])
    lesson = next(saved(tmp_path / "lesson", [belt("b")]).rglob("*.csv"))
    run("push", watcher, *state)
    run("teach", "belt", "--new", "--recording", lesson, *state)
    run("pull", "--out", tmp_path / "pulled", *state)
    done = run("train", data, tmp_path / "pulled/lessons", "--out", out, *QUICK)
    assert "'belt' will alarm as a fault, as it did in model" in done.stderr
    assert alarms_of(out, belt("new")) == ["belt"]
    run("push", out, *state)


@pytest.mark.parametrize("option", ["--normal", "--background"])
def test_a_taught_class_can_be_declared_normal_and_stays_so(run, watcher, tmp_path, out, option):
    state, data = ("--state", tmp_path / "state"), saved(tmp_path / "data", running())
    lesson = next(saved(tmp_path / "lesson", [belt("b")]).rglob("*.csv"))
    run("push", watcher, *state)
    run("teach", "belt", "--new", "--recording", lesson, *state)
    for options, alarms in (((), ["belt"]), ((option, "belt"), []), ((), [])):
        run("retrain", data, *options, *state)
        run("pull", "--out", tmp_path / "pulled", *state)
        [model] = (tmp_path / "pulled").glob("*.felm")
        assert alarms_of(model, belt("new")) == alarms
        shutil.rmtree(tmp_path / "pulled")


def test_a_class_that_is_added_to_a_watcher_is_a_fault_unless_declared_normal(
    run_json, watcher, tmp_path, out
):
    data = saved(tmp_path / "data", [*running(), belt("a")])
    out.write_bytes(watcher.read_bytes())
    train = "train", data, "--out", out, *QUICK
    assert run_json(*train)["normal"] == ["pump"]
    assert run_json(*train, "--normal", "belt")["normal"] == ["belt", "pump"]


def test_beside_a_class_named_healthy_the_others_are_faults(run_json, tmp_path, out):
    resting = take("off", kind="slow")
    data = saved(tmp_path / "data", [*running("a", "Healthy 2"), resting, belt("a")])
    assert run_json("train", data, "--out", out, *QUICK)["normal"] == ["Healthy 2", "off"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--fault Mid", "'Mid' is not a label"),
        ("--fault mid --background mid", "cannot be a fault, and normal"),
        ("--fault mid --fault fast --fault slow", "nothing is normal"),
    ],
)
def test_faults_that_make_no_sense_are_refused(refused, data, out, options, cause):
    refused(cause, 2, "train", data, "--out", out, *options.split())


def labelled(path, parts):
    """One unbroken recording of (label, recording) parts."""
    rows = [(label, row) for label, one in parts for row in one.signals["accel"].values]
    lines = (f"{at / RATE_HZ},{x},{y},{z},{label}" for at, (label, (x, y, z)) in enumerate(rows))
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(["time,ax,ay,az,label", *lines]))


def test_an_alarm_that_began_before_a_fault_is_false_and_has_not_found_it(
    run, run_json, watcher, tmp_path
):
    later = tmp_path / "later"
    labelled(later / "calm__1.csv", [("pump", running(["x"])[0]), ("belt", belt("x"))])
    labelled(later / "loud__1.csv", [("pump", belt("y")), ("belt", belt("z"))])
    scored = run_json("evaluate", later, "--model", watcher)["anomaly"]
    assert (scored["faults"], scored["misses"], scored["false_alarms"]) == (2, 1, 1)
    assert 0.6 < scored["auc"] < 0.9  # half of the healthy time is as loud as the fault
    assert list(scored["normal_by_group"]) == ["loud", "calm"]
    assert scored["normal_by_group"]["calm"]["in_alarm"] == 0
    assert 0.35 < scored["normal_in_alarm"] < 0.5
    assert (
        "Healthy time in alarm: 4"
        in run("evaluate", later, "--model", watcher).stdout.split("\n")[2]
    )


def test_one_slow_recording_is_scored_and_named_but_mostly_slow_data_is_refused(
    run, refused, watcher, tmp_path
):
    signal = tone("mid", "slow", 20)["accel"]
    thin = Signal(signal.layout, signal.times[::2], signal.values[::2])
    slow = saved(tmp_path / "slow", [replace(running(["slow"])[0], signals={"accel": thin})])
    done = run("evaluate", slow, saved(tmp_path / "usual", running("xy")), "--model", watcher)
    assert "too slow" in done.stderr
    assert "in 60 s" in done.stdout
    refused("runs at 25 Hz", 1, "evaluate", slow, "--model", watcher)


@pytest.mark.parametrize("in_one_file", [False, True])
def test_no_fold_hides_one_of_a_groups_speeds(run_json, tmp_path, in_one_file):
    speeds = [take("pump", "a", kind, seconds=20) for kind in ("slow", "mid", "fast", "shrill")]
    speeds.append(belt("a"))
    files = [speeds] if in_one_file else [[one] for one in speeds]
    for at, own in enumerate(files):
        labelled(tmp_path / "data" / f"a__{at}.csv", [("pump", one) for one in own])
    scored = run_json("evaluate", tmp_path / "data", *SMALL)["anomaly"]
    assert scored["normal_in_alarm"] == 0
    assert scored["by_label"]["pump"]["over_limit"] < 0.05


def test_short_snapshots_far_apart_are_scored_as_one_stream(run_json, tmp_path, out):
    def snapshots(whole, label):
        signal = whole.signals["accel"]
        parts = (signal.between(start, start + 1) for start in range(20))
        for at, part in enumerate(parts):
            labelled(
                tmp_path / label / f"a__{at:02}.csv",
                [(label, replace(whole, signals={"accel": part}))],
            )
        return tmp_path / label

    healthy = snapshots(running("a")[0], "pump")
    assert run_json("train", healthy, "--out", out)["held_out"]["anomaly"]["normal_in_alarm"] == 0
    scored = run_json("evaluate", snapshots(belt("a"), "belt"), "--model", out)["anomaly"]
    assert (scored["faults"], scored["misses"]) == (1, 0)
    assert scored["by_label"]["belt"]["in_alarm"] > 0.5


def test_one_file_of_snapshots_gets_a_window_that_fits_them(run_json, tmp_path, out):
    signal = running("a", seconds=40)[0].signals["accel"]
    times = signal.times + 600 * np.floor(signal.times)
    data = saved(
        tmp_path / "data",
        [replace(take("pump", kind="mid"), signals={"accel": replace(signal, times=times)})],
    )
    assert run_json("train", data, "--out", out)["held_out"]["anomaly"]["normal_in_alarm"] == 0


def test_predict_holds_a_recordings_thermometer_against_the_limits(run, watcher, tmp_path):
    signal = running(["x"], seconds=30)[0].signals["accel"]
    rows = np.c_[signal.times, signal.values, np.where(signal.times < 15, 40, 90)]
    np.savetxt(
        tmp_path / "a.csv", rows, "%.4f", ",", header="time,ax,ay,az,temperature", comments=""
    )
    done = run("predict", watcher, tmp_path / "a.csv", "--alarms", "--temperature-danger", 80)
    assert "danger, began at 14.25 s: temperature 90 °C, over the limit of 80" in done.stdout
