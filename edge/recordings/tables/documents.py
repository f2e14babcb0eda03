"""Tables in files that are not lines of text: JSON, CBOR, and a binary sensor's saved bytes."""

import io
import math
import re
from collections import defaultdict
from typing import Annotated, Any

import cbor2
import msgspec
import numpy as np
from msgspec import Meta, Struct

from edge.recordings.entries import refusing
from edge.recordings.tables.table import NoTableError, Table
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import UNSPECIFIED
from firmware_bridge.text.names import COUNTER, with_unit
from firmware_bridge.text.numbers import is_number
from firmware_bridge.wire.formats import FORMATS, Detector

_AGAIN = "Export it again."
# On a card, WitMotion ends each 20-byte frame with the year, month, day, hour, minute, second, ms.
_HEADER = b"\x55\x61"
_STAMPED = re.compile(
    rb"(?s)(\x55\x61.{18})([\0-\x63][\0-\x0c][\0-\x1f][\0-\x17][\0-\x3b]{2}.[\0-\3])"
)
_STAMP_SECONDS = (0, 0, 86_400, 3600, 60, 1, 0.001, 0.256)  # in a unit of each of its bytes
_BLOCK = 65_536  # bytes; the first must show the format


class _Sensor(Struct):
    name: str
    units: str | None = None


class _Payload(Struct):
    interval_ms: Annotated[float, Meta(ge=1e-3, le=1e7)]
    sensors: Annotated[list[_Sensor], Meta(min_length=1)]
    values: Annotated[list[list[float | None] | float | None], Meta(min_length=1)]


def parse_json(text: str) -> Any:
    """The document in a JSON text."""
    with refusing((msgspec.DecodeError,), "it is not valid JSON", _AGAIN):
        return msgspec.json.decode(text)


def parse_cbor(data: bytes) -> Any:
    """The first item in CBOR bytes, as boards pad their files to a block of flash."""
    with refusing((cbor2.CBORError,), "it is not valid CBOR", _AGAIN):
        return cbor2.CBORDecoder(io.BytesIO(data)).decode()


def tables_in(document: Any) -> dict[str, Table]:
    """A document's tables, by the sensor that its records name, if they name one."""
    if isinstance(document, dict) and "payload" in document:
        return {"": _acquisition(document["payload"])}
    if isinstance(document, list) and document and all(isinstance(r, dict) for r in document):
        by_sensor = defaultdict(list)
        for record in document:
            by_sensor[str(record.pop("sensor", ""))].append(record)
        return {sensor: _records(records) for sensor, records in by_sensor.items()}
    raise NoTableError(
        "it is neither an Edge Impulse sample, with a 'payload', nor a list of records. "
        "Save it as CSV."
    )


def _acquisition(document: Any) -> Table:
    with refusing((msgspec.DecodeError,), "its payload is not Edge Impulse sensor data", _AGAIN):
        payload = msgspec.convert(document, _Payload, strict=False)
    rows = [row if isinstance(row, list) else [row] for row in payload.values]
    count = len(payload.sensors)
    for number, row in enumerate(rows, 1):
        if len(row) != count:
            raise FieldelmError(f"it lists {count} sensors, but row {number} differs. {_AGAIN}")
    names = tuple(f"{sensor.name} ({sensor.units or ''})" for sensor in payload.sensors)
    return Table(names, np.array(rows, float), rate_hz=1000 / payload.interval_ms, declared=True)


def _records(records: list[dict[str, Any]]) -> Table:
    """The first record names the columns. Sensor Logger writes its numbers as strings."""
    names = tuple(records[0])
    if len(names) * len(records) > 8 * sum(map(len, records)):
        raise NoTableError("its records do not share their keys. Save it as CSV.")
    numbers, words = np.full((len(records), len(names)), math.nan), {}
    for column, name in enumerate(names):
        cells = ["" if record.get(name) is None else str(record[name]) for record in records]
        if all(is_number(cell) and "," not in cell for cell in cells if cell):
            numbers[:, column] = [float(cell or "nan") for cell in cells]
        else:
            words[column] = cells
    return Table(tuple(map(str, names)), numbers, words)


def tables_in_capture(data: bytes) -> dict[str, Table]:
    """Each sensor's table, by its name if there are several. Empty if no format fits."""
    stamped = _STAMPED.findall(data) if len(_STAMPED.findall(data, 0, _BLOCK)) > 2 else []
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
            stamps = np.frombuffer(b"".join(stamp for _, stamp in stamped), np.uint8)
            title, ticks = "time (s)", (stamps.reshape(-1, 8) - 1.0 * stamps[:8]) @ _STAMP_SECONDS
        elif times := [run.times for run in own if run.times is not None]:
            title, ticks = "time (s)", np.concatenate(times)
        units = (layout.unit_of(name).replace(UNSPECIFIED, "") for name in layout.channels)
        numbers = np.column_stack([ticks, np.vstack([run.values for run in own])])
        tables[stream] = Table((title, *map(with_unit, layout.channels, units)), numbers)
    return tables
