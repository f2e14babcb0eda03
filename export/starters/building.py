"""Builds a part for each kind of sensor that a starter reads."""

import lzma
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec
import numpy as np
import onnx
from msgspec.structs import replace
from onnx import compose

from edge.arrays import Floats32, Windows
from edge.contract import Contract, Profile, SensorSpec, WindowSpec
from edge.model.manifest import Level
from edge.signals.conform import RATE_SLACK
from edge.starters.parts import PREFIX, Part
from export.anomaly.levels import Meter
from export.fitting.contract import watcher_seconds
from export.graphs.builder import Tensor
from export.graphs.features import features_to_onnx
from export.methods.auto.sensors import SensorFeatures
from export.methods.base import Examples
from export.starters.signals import active, at_rest
from firmware_bridge.layout import ACCEL_CHANNELS, MOTION_CHANNELS, pixel_names

# A sensor between two of these rates is resampled to the lower.
RATES_HZ = (25, 50, 100, 200, 400, 800, 1600, 3200, 6400, 12_000, 20_000)
BURSTS_FROM_HZ, BURST_S = 200, 1.0  # such a sensor may send only a second at a time
FASTEST_GYRO_HZ, HOP_S = 1600, 0.25
SHAPES, CLIP_FRAMES = ((8, 8), (12, 16), (16, 16), (24, 32), (32, 32), (60, 80)), 6
MOST_THERMOMETERS, THERMOMETER_WEIGHT = 4, 0.3  # warming up is no other class
LEVELS_WEIGHT = 2.0  # of a block's usual share: no training will find how much strength tells
LEAST_SPREAD, LEAST_DEGREES, LEAST_RADIANS = 0.02, 5.0, 0.2
INPUT = "input"


def kinds() -> Iterator[tuple[SensorSpec, WindowSpec | None]]:
    """Give each kind of sensor, with its window if it needs a certain one."""
    blank = SensorSpec(name=INPUT, channels=("ax",), recorded_channels=(), rate_hz=None, samples=1)
    blank = replace(blank, is_retimed=True)
    for rate_hz in RATES_HZ:
        seconds = watcher_seconds(rate_hz)
        if rate_hz >= BURSTS_FROM_HZ:
            seconds = min(seconds, BURST_S)
        motion = replace(blank, unit="g", rate_hz=rate_hz, samples=round(rate_hz * seconds))
        motion = replace(motion, min_rate_hz=RATE_SLACK * rate_hz, profile=Profile(1.0))
        window = WindowSpec("fixed", seconds, min(seconds, HOP_S))
        yield motion, window
        yield replace(motion, channels=ACCEL_CHANNELS), window
        if rate_hz <= FASTEST_GYRO_HZ:
            yield replace(motion, channels=MOTION_CHANNELS, gyro_unit="rad/s"), window
    for count in range(1, MOST_THERMOMETERS + 1):
        yield replace(blank, channels=tuple(f"{{{n}}}" for n in range(count)), unit="degC"), None
    for shape in SHAPES:
        still = replace(blank, channels=pixel_names(shape[0] * shape[1]), shape=shape, unit="degC")
        yield still, None
        yield replace(still, samples=CLIP_FRAMES), None


def build_part(spec: SensorSpec, window: WindowSpec | None) -> Part:
    """Fit the default method's features and the anomaly score's levels to simulated windows."""
    random = np.random.RandomState(0)
    contract = Contract((spec,), window or WindowSpec("fixed", 2.0, HOP_S))
    features = _Scaled.fit(contract, random)
    meter = Meter(contract, {INPUT: at_rest(spec, random).astype(np.float32)})
    levels = tuple(map(_with_room_for_seasons, meter.levels))
    if spec.channels == ("ax",):  # it stands for a single channel of any name
        levels = tuple(
            replace(x, name=x.name.replace("ax", "{0}", 1), series=x.series and "{0}")
            for x in levels
        )
    graph = _body(features_to_onnx(features, contract))
    return Part(spec, window, graph, len(features.centre), _body(meter.onnx(levels)), levels)


def packed_parts() -> bytes:
    """Build every part. They repeat each other's tables, which xz stores once."""
    return lzma.compress(msgspec.msgpack.encode([build_part(*kind) for kind in kinds()]))


@dataclass(frozen=True, eq=False)
class _Scaled:
    """One sensor's features, scaled so that each block has its share of a length of 1."""

    sensors: SensorFeatures
    centre: Floats32
    scales: Floats32

    @classmethod
    def fit(cls, contract: Contract, random: np.random.RandomState) -> "_Scaled":
        [spec] = contract.sensors
        inputs = {INPUT: active(spec, random).astype(np.float32)}
        zeros = np.zeros(len(inputs[INPUT]), np.intp)
        sensors = SensorFeatures.fit(Examples(contract, inputs, zeros, zeros, ("",)), random)
        plain = sensors.transform(inputs)
        moves = sensors.transform(sensors.varied(inputs, random)) - plain
        # What a tilt or a shift moves far gets a wide spread, and so counts little.
        spread = np.sqrt(plain.var(axis=0) + np.square(moves).mean(axis=0)) + LEAST_SPREAD
        sizes = Counter(sensors.blocks)
        weights = [x.prior * (LEVELS_WEIGHT if x.name == "levels" else 1) for x in sensors.blocks]
        shares = np.divide(weights, [sizes[block] for block in sensors.blocks])
        scales = np.sqrt(shares) / spread
        scales /= np.linalg.norm(scales * plain.std(axis=0))
        if not (spec.shape or spec.rate_hz):
            scales *= THERMOMETER_WEIGHT
        return cls(sensors, plain.mean(axis=0), scales.astype(np.float32))

    def transform(self, inputs: Windows) -> Floats32:
        return np.asarray((self.sensors.transform(inputs) - self.centre) * self.scales)

    def write_graph(self, inputs: Mapping[str, Tensor]) -> Tensor:
        features: Tensor = (self.sensors.forward(inputs) - self.centre) * self.scales
        return features


def _with_room_for_seasons(level: Level) -> Level:
    """No baseline shows how the seasons warm a room, or move a gyroscope's zero."""
    if level.kind == "heat":
        return replace(level, step=max(level.step, LEAST_DEGREES))
    return replace(level, step=LEAST_RADIANS) if level.unit == "rad/s" else level


def _body(model: bytes) -> bytes:
    """A model's nodes and constants, under the prefix."""
    graph = compose.add_prefix_graph(onnx.load_from_string(model).graph, PREFIX)
    return onnx.GraphProto(node=graph.node, initializer=graph.initializer).SerializeToString()
