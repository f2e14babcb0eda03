"""Baselines on a device with no model: a bearing's last week, a fan, and a sped-up week.

The fan's one-second bursts are played end to end, and its starts and stops are simulated by fading
from one recording to another. The week is the demo's simulated motor, with both its sensors.
"""

import argparse
import resource
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil

from edge.signals.signal import Signal
from export.demo.data import HEAVY_LOAD, NOVEL, simulate
from firmware_bridge.layout import Layout
from tests.support.baselining import alarms, baselining

HOUR_S, DAY_S = 3600, 86_400
FAN_HZ, RAMP_S, STATE_S = 200, 10, 25
HEALTHY = ("off", "low", "med", "high", "low, deploy")
PLAYED_S, EVERY_S = 8, 1200  # of the week


def motion(layout, values, rate_hz):
    return {"accel": Signal(layout, np.arange(len(values)) / rate_hz, values)}


def written_bytes():
    counters = psutil.Process().io_counters()
    return max(counters.write_bytes, counters.write_chars)


def bearings(data, folder):
    """Bearing 1, with its true times. The baseline is the first day."""
    table = dict(np.load(data / "machines" / "ims-bearings.npz"))
    layout, first, count = Layout(("bearing1",), unit="g"), {}, 0
    hours = table["hours_left"]
    with baselining(folder) as run:
        for index, left in enumerate(hours):
            values = table["x"][table["start"][index] : table["start"][index + 1], :1]
            pause_s = max(0, (hours[0] - left) * HOUR_S - run.now)
            results = run.play(
                motion(layout, values * table["scale"], float(table["rate"])), pause_s
            )
            if index == 0:
                run.start(DAY_S)
            count += len(alarms(results))
            for line in results:
                if line.type == "alarm" and line.phase != "end":
                    first.setdefault(line.level, left)
                    print(f"  {left:5.1f} h left: {line.level}, {line.change}")
        print(f"ims-bearings: {run.baseline.status().lessons} lessons, {count} alarms")
    well = hours[table["state"] == "healthy"].min()
    return 72 <= first.get("warning", 0) < well and "danger" in first and count <= 4


def fan(data, folder):
    """The baseline meets the first half of each healthy recording, and the second half follows."""
    from export.datasets import load_dataset  # the week is measured without the host's libraries

    bursts = defaultdict(list)
    for one in load_dataset([data / "recordings" / "ceiling-fan"]).recordings:
        name = one.label if one.group == "main" else f"{one.label}, {one.group}"
        bursts[name].append(one.signals["accel"])
    layout = bursts["off"][0].layout
    whole = {name: np.concatenate([x.values for x in own]) for name, own in bursts.items()}
    early, late = ({n: np.array_split(x, 2)[half] for n, x in whole.items()} for half in (0, 1))

    def played(run, values):
        return run.play(motion(layout, values, FAN_HZ))

    with baselining(folder) as run:
        played(run, early["off"][: 2 * FAN_HZ])
        learned = np.concatenate([_cycles(early, 4), *(early[name] for name in HEALTHY)])
        run.start(len(learned) / FAN_HZ - 2)
        played(run, learned)
        status = run.baseline.status()
        assert not status.learning
        print(f"ceiling-fan: a baseline of {status.done_s:.0f} s, in {status.lessons} lessons")
        false = len(alarms(played(run, _cycles(late, 10))))
        print(f"  ten starts and stops: {false} alarms")
    for name in [*HEALTHY, *sorted(whole.keys() - set(HEALTHY))]:
        with baselining(folder) as run:  # afresh, as an alarm lasts until the fan is seen well
            values = late[name] if name in HEALTHY else whole[name]
            results = played(run, np.concatenate([_faded(late["off"], values), values]))
            share = _share_in_alarm(results, run.now, len(values) / FAN_HZ)
        print(f"  {name}: {len(alarms(results))} alarms, {share:.0%} of the time")
        false += len(alarms(results)) * (name in HEALTHY)
    return false == 0


def _cycles(states, count):
    """From standing still to each speed in turn, and back."""
    parts, still = [], states["off"]
    for turn in range(count):
        running = states[HEALTHY[1 + turn % 4]]
        parts += [_faded(still, running), running[: STATE_S * FAN_HZ]]
        parts += [_faded(running, still), still[: STATE_S * FAN_HZ]]
    return np.concatenate(parts)


def _faded(before, after):
    share = np.linspace(0, 1, RAMP_S * FAN_HZ)[:, None]
    return before[-len(share) :] * (1 - share) + after[-len(share) :] * share


def _share_in_alarm(results, end, seconds):
    is_open, flags = False, []
    for line in results:
        if line.type == "alarm":
            is_open = line.phase != "end"
        elif line.type == "window" and line.time > end - seconds:
            flags.append(is_open)
    return np.mean(flags)


def week(_, folder):
    """It plays 8 s of every 20 minutes, each time with a new mounting and room."""
    random, scenes = np.random.default_rng(0), ("idle", "running", "running", HEAVY_LOAD)
    with baselining(folder) as run:
        run.play(simulate("running", 4, 0))
        before, seed = written_bytes(), 0
        status = run.start(7 * DAY_S)
        for day in range(1, 9):
            while status.learning and status.done_s < day * DAY_S:
                run.play(simulate(random.choice(scenes), PLAYED_S, seed := seed + 1), EVERY_S)
                status = run.baseline.status()
            stored = sum(lesson.size for lesson in run.device.view.lessons)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            print(
                f"day {day}: {status.lessons} lessons of {stored / 1e6:.1f} MB, "
                f"{(written_bytes() - before) / 1e6:.0f} MB written, peak RSS {peak / 1e6:.0f} MB",
                flush=True,
            )
            if not status.learning:
                break
        after = {x: len(alarms(run.play(simulate(x, 60, 0), EVERY_S))) for x in (*scenes, NOVEL)}
    print("alarms afterwards:", after)
    return not status.learning and after[NOVEL] == sum(after.values()) == 1


def main():
    parts = {"week": week, "bearings": bearings, "fan": fan}  # the week first, for its memory
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds machines/ and recordings/")
    parser.add_argument("--only", choices=parts)
    options, met = parser.parse_args(), True
    for name in [options.only] if options.only else parts:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            met &= parts[name](options.data, Path(folder))
    return met


if __name__ == "__main__":
    sys.exit(not main())
