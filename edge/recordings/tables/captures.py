"""The bytes of a binary wire format, saved from a port or on a sensor's own card."""

import re

import numpy as np

from edge.recordings.tables.table import Table
from firmware_bridge.layout import UNSPECIFIED, Floats
from firmware_bridge.text.names import COUNTER, with_unit
from firmware_bridge.wire.formats import FORMATS, Detector

# On a card, WitMotion ends each 20-byte frame with the year, month, day, hour, minute, second, ms.
_HEADER = b"\x55\x61"
_STAMPED = re.compile(
    rb"(?s)(\x55\x61.{18})([\0-\x63][\0-\x0c][\0-\x1f][\0-\x17][\0-\x3b]{2}.[\0-\3])"
)
_BLOCK = 65_536  # bytes; the first must show the format


def tables_in_capture(data: bytes) -> dict[str, Table]:
    """Each sensor's table, by its name if there are several. Empty if no format fits."""
    stamped = _STAMPED.findall(data) if len(_STAMPED.findall(data, 0, 1000)) > 2 else []
    data = b"".join(frame for frame, _ in stamped) or data
    detector = Detector(x for x in FORMATS.values() if x.decoder is not FORMATS["text"].decoder)
    runs = detector.feed(data[:_BLOCK])
    for at in range(_BLOCK, len(data) if runs else 0, _BLOCK):
        runs += detector.feed(data[at : at + _BLOCK])
    runs += detector.feed(_HEADER)  # a frame with no checksum waits for the next header
    tables = {}
    for stream, layout in {run.stream: run.layout for run in runs if run.layout}.items():
        own = [run for run in runs if (run.stream, run.layout) == (stream, layout)]
        steps = np.concatenate([[1 + run.lost] + [1] * (len(run.values) - 1) for run in own])
        title, ticks = COUNTER, steps.cumsum()
        if stamped:
            title, ticks = "time (s)", _seconds(b"".join(stamp for _, stamp in stamped))
        elif times := [run.times for run in own if run.times is not None]:
            title, ticks = "time (s)", np.concatenate(times)
        units = (layout.unit_of(name).replace(UNSPECIFIED, "") for name in layout.channels)
        numbers = np.column_stack([ticks, np.vstack([run.values for run in own])])
        tables[stream] = Table((title, *map(with_unit, layout.channels, units)), numbers)
    return tables


def _seconds(stamps: bytes) -> Floats:
    year, month, day, *time = np.frombuffer(stamps, np.uint8).reshape(-1, 8).T.astype(np.int64)
    months = ((year + 30) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + day - 1
    return np.asarray(86400 * days + np.dot([3600, 60, 1, 0.001, 0.256], time))
