"""Reading recordings from a file or a folder."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from edge.progress import Progress, silent
from edge.recordings.names import GROUP_END
from edge.recordings.options import ReadOptions
from edge.recordings.recording import Recording
from edge.recordings.sidecar import parse_sidecar
from edge.signals.signal import Signal
from firmware_bridge.errors import FieldelmError
from firmware_bridge.stream import UNSPECIFIED, Layout, frame_shape


def read_recordings(
    path: Path, options: ReadOptions | None = None, progress: Progress = silent
) -> list[Recording]:
    """Every recording in a file or under a folder."""
    stem = path.name.partition(".")[0]
    files = path.rglob("*.csv") if path.is_dir() else path.parent.glob(f"{stem}.*csv")
    takes = defaultdict(list)
    for file in sorted(files):
        takes[file.with_name(file.name.partition(".")[0])].append(file)
    if not takes:
        raise FieldelmError(f"{path} holds no recordings.")
    recordings = []
    for take, files_of_take in takes.items():
        recordings.append(_read_take(take, files_of_take, options or ReadOptions()))
        progress("Reading recordings", len(recordings), len(takes))
    return recordings


def read_recording(path: Path, options: ReadOptions | None = None) -> Recording:
    """The one recording at ``path``. Naming either file of a pair names the pair."""
    first, *others = read_recordings(path, options)
    if others:
        raise FieldelmError(f"{path} holds {len(others) + 1} recordings. Name one file.")
    return first


def _read_take(take: Path, files: list[Path], options: ReadOptions) -> Recording:
    saved = take.with_suffix(".json")
    sidecar = parse_sidecar(saved.read_text("utf-8")) if saved.exists() else None
    signals = {}
    for file in files:
        header, *lines = file.read_text("utf-8").splitlines()
        table = np.loadtxt(lines, delimiter=",", ndmin=2)
        channels = tuple(header.split(",")[1:])
        frames = channels[0] == "p0"
        name = file.name.split(".")[1] if len(files) > 1 else "thermal" if frames else "accel"
        shape = (options.frame or frame_shape(len(channels))) if frames else None
        unit = options.unit_of(name, motion=not frames, frames=frames)
        layout = Layout(channels, shape, unit, options.gyro_unit or UNSPECIFIED)
        if sidecar:
            sensor = next((s for s in sidecar.sensors if s.name == name), sidecar.sensors[0])
            name, layout = sensor.name, sensor.layout
        signals[name] = Signal(layout, table[:, 0], table[:, 1:])
    if sidecar:
        lesson = sidecar.lesson_id, sidecar.lesson_created
        return Recording(signals, str(files[0]), sidecar.label, sidecar.group, False, *lesson)
    group, marked, _ = take.name.partition(GROUP_END)
    label = take.parent.name
    return Recording(signals, str(files[0]), label, group if marked else f"{label}/{group}")
