"""Tables in JSON and CBOR: Edge Impulse's acquisition format, and lists of records."""

import io
import math
from collections import defaultdict
from typing import Annotated, Any

import cbor2
import msgspec
import numpy as np
from msgspec import Meta, Struct

from edge.recordings.tables.table import NoTableError, Table, is_number
from firmware_bridge.errors import FieldelmError

Record = dict[str, Any]


class _Sensor(Struct):
    name: str
    units: str | None = None


class _Payload(Struct):
    interval_ms: Annotated[float, Meta(ge=1e-3, le=1e7)]
    sensors: Annotated[list[_Sensor], Meta(min_length=1)]
    values: Annotated[list[list[float | None] | float | None], Meta(min_length=1)]


def parse_json(text: str) -> Any:
    """The document in a JSON text."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FieldelmError(f"it is not valid JSON ({error}). Export it again.") from error


def parse_cbor(data: bytes) -> Any:
    """The first item in CBOR bytes, as boards pad their files to a block of flash."""
    try:
        return cbor2.CBORDecoder(io.BytesIO(data)).decode()
    except (cbor2.CBORError, RecursionError) as error:
        raise FieldelmError(f"it is not valid CBOR ({error}). Export it again.") from error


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
    try:
        payload = msgspec.convert(document, _Payload, strict=False)
    except msgspec.ValidationError as error:
        raise FieldelmError(
            f"its payload is not Edge Impulse sensor data ({error}). Export it again."
        ) from error
    rows = [row if isinstance(row, list) else [row] for row in payload.values]
    for number, row in enumerate(rows, 1):
        if len(row) != len(payload.sensors):
            raise FieldelmError(
                f"it lists {len(payload.sensors)} sensors, but row {number} has a different "
                f"number of values ({len(row)}). Export it again."
            )
    names = tuple(f"{sensor.name} ({sensor.units or ''})" for sensor in payload.sensors)
    return Table(names, np.array(rows, float), rate_hz=1000 / payload.interval_ms, declared=True)


def _records(records: list[Record]) -> Table:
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
