"""Small made-up recordings, written as users' tools write them."""

import json
import re
import zipfile

import numpy as np
from click.testing import CliRunner

from edge.recordings import ReadOptions, read_recording
from fieldelm.cli import program
from firmware_bridge.errors import FieldelmError

# Two decimals, so that every spelling of a file holds exactly these numbers
MOTION = np.random.default_rng(1).normal([0, -1, 9.8], 2, (60, 3)).round(2)
GYRO = np.random.default_rng(2).normal(0, 1, (60, 3)).round(2)
TIMES = np.arange(60) / 50


def frames(count, pixels):
    return np.random.default_rng(3).normal(22, 1, (count, pixels)).round(2)


def joined(row, separator=","):
    return separator.join(map(str, row))


def table(header, *columns, separator=","):
    """Text with a line for each row. A column may itself be several columns wide."""
    rows = (
        [cell for part in row for cell in np.atleast_1d(part).tolist()]
        for row in zip(*columns, strict=True)
    )
    lines = [header] if header else []
    return "".join(f"{line}\n" for line in [*lines, *(joined(row, separator) for row in rows)])


def motion_csv(offset=0.0, header="time,ax,ay,az"):
    return table(header, TIMES, (MOTION + offset).round(2))


def frames_csv(pixels=64, count=6):
    header = joined(["time", *(f"p{index}" for index in range(pixels))])
    return table(header, np.arange(count) / 5, frames(count, pixels))


def impulse_sample(values=MOTION, names=("accX", "accY", "accZ"), unit="m/s2"):
    sensors = [{"name": name, "units": unit} for name in names]
    payload = {"interval_ms": 16, "sensors": sensors, "values": np.asarray(values).tolist()}
    return {"protected": {"ver": "v1", "alg": "none"}, "signature": "0", "payload": payload}


def as_bytes(content):
    if isinstance(content, dict | list):
        content = json.dumps(content)
    return content.encode() if isinstance(content, str) else content


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder


def write_zip(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, as_bytes(content))
    return path


def read_text(folder, content, name="take.csv", **options):
    return read_recording(write_files(folder, {name: content}) / name, ReadOptions(**options))


def inspect(*arguments):
    """What ``fieldelm inspect --json`` prints, or its ``error``, without a slow process."""
    done = CliRunner().invoke(program, ["inspect", *map(str, arguments), "--json"])
    if isinstance(done.exception, FieldelmError):
        return {"error": str(done.exception)}
    assert done.exit_code == 0, (done.exception, done.output)
    return json.loads(done.stdout)


def advised(message, *options):
    """These options, with the values that a message gives them."""
    values = (re.search(rf"{option} ([^\s]*[^\s.])", message)[1] for option in options)
    return [word for pair in zip(options, values, strict=True) for word in pair]


def only_signal(recording):
    [signal] = recording.signals.values()
    return signal
