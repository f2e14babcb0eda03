"""A simulated week of history, sped up: its size, what is written to the card, and a day's query.

The demo's motor, with both its sensors, changes its condition every minute or two, and one scene in
twenty is a fault. To save time, the engine's results for each scene are worked out once.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from edge.engine.engine import classify_recording
from edge.history.recorder import Recorder
from edge.model.archive import pack_model
from edge.signals.signal import Signal
from export.demo.data import KNOWN, NOVEL, simulate
from tests.support.damage import files_in
from tests.support.models import model_file
from tests.support.remembering import NOON, remembering

DAY_S, SCENES = 86_400, 40


def written_bytes():
    """In whole pages, as the kernel sends them to the disk."""
    fields = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return max(int(fields["write_bytes"]), int(fields["wchar"]))


def moved(result, seconds):
    times = {key: getattr(result, key, None) for key in ("time", "start", "end")}
    return replace(result, **{key: x + seconds for key, x in times.items() if x is not None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--limit-mb", type=float, default=64)
    options, random = parser.parse_args(), np.random.default_rng(0)
    model = pack_model(model_file(("accel", "thermal"), hidden=1024))
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name, remembering(Path(name), model) as run:
        labels = [NOVEL if n % 20 == 0 else list(KNOWN)[n % 3] for n in range(SCENES)]
        takes = [simulate(x, random.integers(60, 120), 2000 + n) for n, x in enumerate(labels)]
        results = [list(classify_recording(run.device.view.model, take)) for take in takes]
        scene = began = 0

        def between(start, end):
            parts = {n: x.between(start - began, end - began) for n, x in takes[scene].items()}
            return {
                n: Signal(x.layout, x.times + began, x.values) for n, x in parts.items() if len(x)
            }

        run.recorder = Recorder(run.device, between, tuple, int(options.limit_mb * 1e6), run.clock)
        run.recorder.add_handlers(run.router)
        for day in range(1, options.days + 1):
            before, largest = written_bytes(), 0
            while run.clock.seconds < day * DAY_S:
                scene, began = random.integers(SCENES), run.clock.seconds
                for result in results[scene]:
                    run.clock.seconds = began + result.time
                    run.recorder.hear([moved(result, began)])
                largest = max(
                    largest, sum(x.stat().st_size for x in files_in(Path(name, "history")))
                )
            written, started = written_bytes() - before, time.perf_counter()
            period = {"since": NOON + (day - 1) * DAY_S, "until": NOON + day * DAY_S}
            entries = run.history(**period, step_s=600)
            print(
                f"day {day}: {largest / 1e6:.1f} MB kept, {written / 1e6:.1f} MB written; its "
                f"{len(entries):,} entries and trend in {time.perf_counter() - started:.3f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
