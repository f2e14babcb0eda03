"""Real recordings, played into ptys, get the answers that their files get."""

import subprocess

import pytest

import fieldelm as package
from edge.recordings import read_recording
from tests.support.cli import FIELDELM, fieldelm_lines, wait_for
from tests.support.needs import need_data
from tests.support.service import RunningService

# Lines of text have no clock, so the sets whose clocks jitter go in the framed format.
SETS = {
    "borealtc": ("text", {"window": 2}),
    "shoulder-watch": ("text", {"window": 2, "channels": ["ax", "ay", "az"]}),
    "mlx90640-actions": ("text", {"window": 1}),
    "nagoya-actions-16x16": ("framed", {"window": "take"}),
    "utd-depth-accel-paired": ("framed", {"window": 1}),
}


def a_few_takes(source, folder):
    """Links to the first takes of the first classes; also gives the longest take."""
    for label in sorted(path for path in source.iterdir() if path.is_dir())[:3]:
        (folder / label.name).mkdir(parents=True)
        for path in sorted(label.glob("*.csv"))[:4]:
            (folder / label.name / path.name).symlink_to(path)
    return max(folder.glob("*/*.csv"), key=lambda path: path.stat().st_size)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", SETS)
def test_a_stream_gets_the_labels_of_its_file(tmp_path, name):
    recording = a_few_takes(need_data(f"recordings/{name}"), tmp_path / "data")
    model, (wire, settings) = tmp_path / "model.felm", SETS[name]
    package.train(tmp_path / "data", options={"hidden": 64}, **settings).save(model)
    expected = fieldelm_lines("predict", model, recording, "--stream")

    signals = read_recording(recording).signals
    links = [f"--link={name}={tmp_path / name}" for name in signals]
    sensors = [f"--sensor={n}={tmp_path / n},rate={s.rate_hz}" for n, s in signals.items()]
    simulate = [*FIELDELM, "simulate", recording, *links, "--speed=20", f"--format={wire}"]
    with subprocess.Popen(simulate, stdout=subprocess.DEVNULL) as simulator:
        try:
            with RunningService(tmp_path / "state", ["--model", model, "--wait", *sensors]) as live:
                wait_for(lambda: len(live.windows) >= len(expected), "every window")
        finally:
            simulator.terminate()

    assert len(expected) > 1
    assert [line["label"] for line in live.windows] == [line["label"] for line in expected]
    for found, wanted in zip(live.windows, expected, strict=True):
        assert found["scores"] == pytest.approx(wanted["scores"], abs=1e-3)
        assert found["unknown"] == wanted["unknown"]
