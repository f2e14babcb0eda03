"""Joins the parts for a device's sensors into a model that has no classes yet.

The device has no onnx package, so the few nodes around the parts are written by the field numbers
of onnx.proto. Two encoded graphs, one after the other, are read as one with the nodes of both.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from edge.arrays import Floats, Windows
from edge.contract import Contract
from edge.model.anomaly import LEVELS, Normal
from edge.model.file import ModelFile
from edge.model.graph import Graph
from edge.model.manifest import NORMAL, Anomaly, Calibration, Level, Manifest, Teaching
from edge.model.novelty import Embedding, Novelty
from edge.model.readout import Statistics
from edge.signals.signal import Signals
from edge.starters import LEFT_OUT, STARTER
from edge.starters.parts import PREFIX, Choice, choose, read_parts
from firmware_bridge.layout import GYRO_CHANNELS

HIDDEN, NOVELTY_DIMENSIONS = 1024, 128
GAIN = 0.75  # the standard deviation of the random angles, in radians
RIDGE = 0.02  # for hidden rows of unit length
SHARPNESS, FULL_WEIGHT_WINDOWS = 6.0, 10
IR_VERSION, OPSET = 8, 17


def starter_for(signals: Signals) -> ModelFile:
    """Make the starter for these sensors. Raises ContractError, with advice, if none fits."""
    contract, chosen, left_out = choose(signals, read_parts())
    width = sum(choice.part.width for choice in chosen)
    features = _graph(
        chosen,
        [choice.part.features for choice in chosen],
        _concat([f"_part{index}_hidden" for index in range(len(chosen))], "_features")
        + _constant("_projection", GAIN * _random_signs(width, HIDDEN // 2))
        + _node("MatMul", ["_features", "_projection"], "_angles")
        + _node("Cos", ["_angles"], "_cosines")
        + _node("Sin", ["_angles"], "_sines")
        + _concat(["_cosines", "_sines"], "hidden")
        + _end(12, "hidden", [HIDDEN]),
    )
    levels = _levels(chosen)
    meter = _graph(
        chosen,
        [choice.part.meter for choice in chosen],
        _concat([f"_part{index}_{LEVELS}" for index in range(len(chosen))], LEVELS)
        + _end(12, LEVELS, [len(levels)]),
    )
    spec = Anomaly((NORMAL,), levels, watches=True)
    normal = Normal(spec, meter, Graph(meter), np.empty((0, len(levels)), np.float32))
    known = {x.name: np.ones((1, *x.input_shape), np.float32) for x in contract.sensors}
    return untrained(STARTER, contract, features, normal, known, {LEFT_OUT: left_out})


def untrained(
    method: str,
    contract: Contract,
    features: bytes,
    normal: Normal,
    known: Windows,
    facts: dict[str, Any],
) -> ModelFile:
    """Make a model that knows nothing but lessons, from a graph of random Fourier features."""
    count, hidden = Graph(features).hidden(known).shape
    manifest = Manifest(
        method=method,
        classes=(),
        contract=contract,
        hidden=hidden,
        teaching=Teaching(contract.window.hop_s, 1.0, 1.0, FULL_WEIGHT_WINDOWS),
        calibration=Calibration(SHARPNESS),
        anomaly=normal.spec,
        known_scores=((),) * count,
        training=facts,
    )
    sketch = _random_signs(hidden, NOVELTY_DIMENSIONS).astype(np.float32)
    novelty = Novelty.empty(Embedding(sketch, np.zeros(NOVELTY_DIMENSIONS, np.float32)))
    statistics = Statistics.empty(hidden, 0, RIDGE * hidden / 2)
    return ModelFile.build(manifest, features, statistics, known, novelty, normal=normal)


def _random_signs(rows: int, columns: int) -> Floats:
    """The same on every machine, so that devices with like sensors have one model."""
    return np.random.RandomState(0).choice([-1.0, 1.0], (rows, columns))


def _levels(chosen: Sequence[Choice]) -> tuple[Level, ...]:
    """The parts' levels, under the names and in the units of their sensors."""
    named = []
    for spec, part, one_g, one_radian in chosen:
        guessed = {"g": one_g} if spec.unit != "g" else {}
        guessed |= {"rad/s": one_radian} if spec.gyro_unit != "rad/s" else {}
        for level in part.levels:
            series = level.series and level.series.format(*spec.channels)
            level = replace(level, name=level.name.format(*spec.channels), series=series)
            if level.unit in guessed:
                level = replace(level, unit="", step=level.step * guessed[level.unit])
            named.append((spec.name, level))
    if len({level.name for _, level in named}) == len(named):
        return tuple(level for _, level in named)
    return tuple(replace(level, name=f"{sensor} {level.name}") for sensor, level in named)


def _graph(chosen: Sequence[Choice], parts: Sequence[bytes], ending: bytes) -> bytes:
    """A model that feeds each sensor to its part, in the part's unit."""
    graph = _field(2, "starter")
    for index, (choice, part) in enumerate(zip(chosen, parts, strict=True)):
        spec, prefix = choice.spec, f"_part{index}_"
        units = [choice.one_radian if x in GYRO_CHANNELS else choice.one_g for x in spec.channels]
        graph += _end(11, spec.name, spec.input_shape)
        graph += _constant(f"{prefix}unit", np.reshape(units, spec.input_shape[1:]))
        graph += _node("Div", [spec.name, f"{prefix}unit"], f"{prefix}input")
        graph += part.replace(PREFIX.encode(), prefix.encode())  # both are equally long
    return _field(1, IR_VERSION) + _field(8, _field(2, OPSET)) + _field(7, graph + ending)


def _node(operator: str, inputs: Sequence[str], output: str, more: bytes = b"") -> bytes:
    names = b"".join(_field(1, name) for name in inputs) + _field(2, output)
    return _field(1, names + _field(4, operator) + more)


def _concat(inputs: Sequence[str], output: str) -> bytes:
    axis = _field(1, "axis") + _field(3, 1) + _field(20, 2)  # 1, which is an integer
    return _node("Concat", inputs, output, _field(5, axis))


def _constant(name: str, array: Floats) -> bytes:
    shape = b"".join(_field(1, size) for size in array.shape)
    content = _field(2, 1) + _field(9, array.astype("<f4").tobytes())
    return _field(5, shape + _field(8, name) + content)


def _end(number: int, name: str, shape: Sequence[int]) -> bytes:
    """An input (11) or an output (12) of any number of float32 rows."""
    sizes = _field(1, _field(2, "n")) + b"".join(_field(1, _field(1, size)) for size in shape)
    return _field(number, _field(1, name) + _field(2, _field(1, _field(1, 1) + _field(2, sizes))))


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _varint(value // 128)
