"""What many lessons cost a device: time against ten lessons, and peak memory at each limit.

The data is the demo's simulated motor, and the model is the default one for its motion.
"""

import argparse
import io
import json
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from edge.device.device import Device
from edge.engine.engine import classify_recording
from edge.model.archive import pack_model, write_model
from edge.model.lesson import (
    MAX_LESSON_BYTES,
    MAX_TAUGHT_BYTES,
    MAX_TAUGHT_LESSONS,
    Lesson,
    pack_signals,
)
from edge.protocol.lessons import Given, Teach
from edge.signals.signal import Signal
from tests.support.cli import FIELDELM
from tests.support.models import model_file, take
from tests.support.service import RunningService

LABELS = ("idle", "running", "unbalanced", "bad_bearing")


def short_lessons(count):
    takes = [take(label, 300, seed=700)["accel"] for label in LABELS]
    for n in range(count):
        start = n * 37 % 29_000
        part = takes[n % 4].rows(start, start + 500)
        yield Lesson.of(
            LABELS[n % 4], {"accel": Signal(part.layout, part.times, part.values.round(4))}
        )


def longest_signals(seed):
    """Noise in every digit, so that it does not shrink when it is packed."""
    motion = take("running", 60)["accel"]
    rows = int(0.98 * MAX_TAUGHT_BYTES / 32)
    values = np.resize(motion.values, (rows, 3))
    values += np.random.default_rng(seed).normal(0, 1e-3, values.shape)
    return {"accel": Signal(motion.layout, np.arange(rows) / 100, values)}


def cpu_s(work, repeats=5):
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return float(np.median(times))


def costs(file, count, folder):
    """Seconds of CPU for a start, an undo and a window."""
    with closing(Device(folder)) as device:
        stream = io.BytesIO()
        write_model(stream, file, short_lessons(count))
        device.push(stream)
        spare, signals, model = short_lessons(5), take("running", 120), device.view.model
        window = cpu_s(lambda: list(classify_recording(model, signals))) / 477
        undos = []
        for lesson in spare:
            device.teach(lesson, new=True)
            undos.append(cpu_s(lambda: device.undo(device.view.lessons[count // 2].id), 1))
    return cpu_s(lambda: Device(folder).close()), float(np.median(undos)), window


def resident_mb(pid):
    """Of a process and its children."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        tasks = list(Path(f"/proc/{pid}/task").iterdir())
        children = [x for task in tasks for x in (task / "children").read_text().split()]
    except OSError:
        return 0.0
    return pages * 4096 / 1e6 + sum(map(resident_mb, children))


def peak_mb(pid, work):
    done, peaks = threading.Event(), [0.0]

    def watch():
        while not done.wait(0.002):
            peaks.append(resident_mb(pid))

    (thread := threading.Thread(target=watch)).start()
    try:
        work()
    finally:
        done.set()
        thread.join()
    return max(peaks)


def peaks(name, file, other, lessons, folder):
    """Print the peak of the service, and of the command that asks it, for each operation."""
    with (folder / "full.felm").open("wb") as stream:
        write_model(stream, file, lessons)
    (folder / "other.felm").write_bytes(pack_model(other))
    state, results = folder / "state", {}

    def command(label, *words):
        words = [*FIELDELM, *map(str, words), "--state", str(state), "--json"]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL) as asking:
            own = []
            served = peak_mb(pid, lambda: own.append(peak_mb(asking.pid, asking.wait)))
        assert asking.returncode == 0
        results[label] = f"{served:.0f} / {own[0]:.0f}" if pid else f"{own[0]:.0f}"

    with RunningService(state, ["--model", folder / "other.felm", "--wait"]) as service:
        pid = service.process.pid
        command("push with them", "push", folder / "full.felm")
        command("push", "push", folder / "other.felm")
        command("pull", "pull", "--out", folder / "pulled")
        command("undo", "undo", first_lesson(state))
        if name == "largest":
            request = Teach("idle", Given(pack_signals(longest_signals(9))))
            results["teach"] = f"{peak_mb(pid, lambda: service.call(request)):.0f}"
    pid = 0
    (state / "sums").unlink()
    command("start, with no sums", "status")
    print(f"{name}, MB (service / command):", json.dumps(results), flush=True)


def first_lesson(state):
    words = [*FIELDELM, "lessons", "--json", "--state", state]
    return json.loads(subprocess.check_output(words, timeout=600))["lessons"][0]["id"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("time", "most", "largest"))
    only = parser.parse_args().only
    file, other = (model_file(hidden=1024, seed=seed) for seed in (0, 1))
    if only in (None, "time"):
        with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
            few, many = (costs(file, n, Path(folder, str(n))) for n in (10, 2000))
        for what, small, large in zip(("start", "undo", "window"), few, many, strict=True):
            print(f"{what}: {small * 1e3:.3g} ms, {large * 1e3:.3g} ms, {large / small:.2f} times")
    if only != "time" and sys.platform == "linux":
        count = MAX_LESSON_BYTES // MAX_TAUGHT_BYTES
        largest = (Lesson.of("idle", longest_signals(seed)) for seed in range(count))
        for name, lessons in (("most", short_lessons(MAX_TAUGHT_LESSONS)), ("largest", largest)):
            if only in (None, name):
                with tempfile.TemporaryDirectory() as folder:
                    peaks(name, file, other, lessons, Path(folder))


if __name__ == "__main__":
    main()
