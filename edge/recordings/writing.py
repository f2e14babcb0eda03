"""Saving a recording as ``<label>/<group>__<take>[.<sensor>].csv`` and its sidecar."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from edge.files import replacing, sync_folder
from edge.recordings.recording import GROUP_END, Recording, safe_name
from edge.recordings.sidecar import SavedSensor, Sidecar, describe
from edge.signals.signal import Signal
from firmware_bridge.errors import FieldelmError


def write_recording(folder: Path, recording: Recording, take: str | None = None) -> list[Path]:
    """Write a take under ``folder``, and return its CSV files, then its sidecar.

    The take is named by the time of day unless a name is given. A name in use gets a number,
    so nothing is ever replaced, except that a lesson written again is written over itself.
    """
    if not recording.signals or not all(map(len, recording.signals.values())):
        raise FieldelmError("A sensor gave no samples, so nothing was saved. Check its link.")
    sidecar = describe(recording)
    home = folder if recording.label is None else folder / safe_name(recording.label)
    home.mkdir(parents=True, exist_ok=True)
    sync_folder(home.parent)
    group = "" if recording.group is None else safe_name(recording.group) + GROUP_END
    name = safe_name(take or datetime.now().strftime("%Y%m%d-%H%M%S"))
    with _free_stem(home, group + name, sidecar) as stem:
        # The sidecar goes first: without it, half of a pair would pass for a whole take.
        files: dict[Path, Iterable[bytes]] = {home / f"{stem}.json": [sidecar.encode()]}
        for sensor in sidecar.sensors:
            infix = f".{safe_name(sensor.name)}" if len(sidecar.sensors) > 1 else ""
            path = home / f"{stem}{infix}.csv"
            files[path] = _as_csv(sensor, recording.signals[sensor.name])
        _write_all(files)
    sidecar_path, *tables = files
    return [*tables, sidecar_path]


@contextmanager
def _free_stem(home: Path, wanted: str, sidecar: Sidecar) -> Iterator[str]:
    """Hold a stem that no other take has, also against a writer in another process."""
    for number in itertools.count(1):
        stem = wanted if number == 1 else f"{wanted}-{number}"
        claim = home / f".{stem}.claim"
        try:
            claim.touch(exist_ok=False)
        except FileExistsError:
            continue
        try:
            if _is_free(home, stem, sidecar):
                yield stem
                return
        finally:
            claim.unlink()


def _is_free(home: Path, stem: str, sidecar: Sidecar) -> bool:
    saved = home / f"{stem}.json"
    if sidecar.lesson_id:  # its id is in the name, and listing thousands each time would be slow
        return not saved.exists() or saved.read_bytes() == sidecar.encode()
    return not any(path.name.lower().startswith(f"{stem.lower()}.") for path in home.iterdir())


def _write_all(files: dict[Path, Iterable[bytes]]) -> None:
    new = [path for path in files if not path.exists()]
    try:
        for path, pieces in files.items():
            with replacing(path) as file:
                file.writelines(pieces)
    except BaseException:
        for path in new:
            path.unlink(missing_ok=True)
        raise


def _as_csv(sensor: SavedSensor, signal: Signal) -> Iterator[bytes]:
    """``repr`` gives the shortest text that reads back as the same float."""
    yield f"{','.join(sensor.header)}\n".encode()
    for time, row in zip(signal.times, signal.values, strict=True):
        yield f"{','.join(map(repr, [float(time), *row.tolist()]))}\n".encode()
