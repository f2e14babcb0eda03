"""What the anomaly score measures in a window. Each level has a name and a unit that people know.

Powers are in decibels and the rest in the sensor's unit, so no level stops growing. A level's
``step`` is here the least change that may alarm, however steady the training data was.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from msgspec.structs import replace
from skl2onnx.common.data_types import FloatTensorType

from edge.arrays import Floats, Windows
from edge.contract import Contract, SensorSpec
from edge.model.anomaly import LEVELS
from edge.model.manifest import Level, LevelKind
from export.anomaly.spectra import DB_PER_LOG, Spectra
from export.estimators.pictures import averaging
from export.graphs.builder import Tensor, concatenate
from export.graphs.converter import Convertible
from export.graphs.features import convert
from firmware_bridge.layout import ACCEL_CHANNELS, UNSPECIFIED

DECIBELS = "dB"
LEAST_BAND_DB, LEAST_RMS_DB, LEAST_SLOW_DB = 6.0, 3.0, 1.5
LEAST_TILT = 0.2  # of gravity
LEAST_DEGREES = 2.0
LEAST_PROBE_DEGREES = 5.0  # a probe has no surroundings to compare with, and feels the weather
HOTTER_THAN_PEOPLE = 3.0  # times their greatest contrast, which grows in a cold room
STEADY_SHARE = 0.01  # of a channel that never changed, taken as its resolution
QUIET = 0.03  # of a band's even share of the quietest power; less is not told apart
SLOWEST_VIBRATION_HZ, FEWEST_VIBRATION_SAMPLES = 10.0, 32
MOST_CHANNELS = 512  # more are measured as a row of pixels
ROWS, COLUMNS = ("top", "middle", "bottom"), ("left", "centre", "right")
SYMBOLS = {"degC": "°C", "degF": "°F", "m/s2": "m/s²", UNSPECIFIED: ""}


class Meter:
    """Measures every sensor of a model. ``inputs`` show only its noise and its resolution."""

    def __init__(self, contract: Contract, inputs: Windows) -> None:
        self._shapes = {spec.name: spec.input_shape for spec in contract.sensors}
        self._parts: list[_Channels | _Frames] = []
        named: list[tuple[str, Level]] = []
        for spec in contract.sensors:
            windows = inputs[spec.name].astype(np.float64)
            if windows.ndim == 4 or windows.shape[-1] > MOST_CHANNELS:
                self._parts.append(_Frames(spec, windows))
            else:
                self._parts.append(_Channels(spec, windows, contract.window.seconds))
            named += [(spec.name, level) for level in self._parts[-1].levels]
        self.levels = tuple(level for _, level in named)
        if len({level.name for level in self.levels}) < len(named):
            self.levels = tuple(replace(x, name=f"{sensor} {x.name}") for sensor, x in named)

    def onnx(self, levels: Sequence[Level]) -> bytes:
        """Build the graph that counts its levels in the steps of these."""
        scaled = _Scaled(self._parts, np.array([level.step for level in levels]))
        return convert(scaled, self._shapes, [LEVELS]).SerializeToString()


class _Scaled(Convertible):
    """Presents a meter's parts to skl2onnx."""

    def __init__(self, parts: Sequence["_Channels | _Frames"], steps: Floats) -> None:
        self.parts, self.steps = parts, steps

    def _onnx_output_types(self, inputs: Sequence[Any]) -> list[Any]:
        return [FloatTensorType([None, len(self.steps)])]

    def _write_outputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        each = [part.write_graph(x) for part, x in zip(self.parts, inputs, strict=True)]
        return [concatenate(each) / self.steps]


class _Channels:
    """Each channel's mean and RMS; of vibration, also its kurtosis and its spectra."""

    def __init__(self, spec: SensorSpec, windows: Floats, seconds: float) -> None:
        names = spec.channels
        if spec.flame_contrast:
            windows = windows[:, None]
            names = tuple(f"flame feature {index + 1}" for index in range(windows.shape[2]))
        self._shape = samples, count = windows.shape[1:]
        resolution = np.array([_resolution(windows[..., index]) for index in range(count)])
        powers = windows.var(axis=1) + resolution**2 / 12
        self._size = np.sqrt(np.median(powers, axis=0))
        self._centre = np.median(windows.mean(axis=1), axis=0)
        self._spectra, self._floors = None, np.ones(count)  # a slow channel may well stand still
        is_fast = samples >= max(FEWEST_VIBRATION_SAMPLES, SLOWEST_VIBRATION_HZ * seconds)
        if is_fast and not spec.layout.is_thermometer:
            self._spectra = Spectra(samples, samples / seconds, count)
            quietest = np.maximum(QUIET * np.quantile(powers, 0.05, axis=0), resolution**2 / 4)
            self._floors = quietest / self._size**2
        self._axes = np.isin(names, ACCEL_CHANNELS) & (self._spectra is not None)
        self.levels: list[Level] = []
        for name, step in zip(names, np.maximum(self._size, 2 * resolution).tolist(), strict=True):
            self.levels += [_mean_level(spec, name, step), *self._swing_levels(spec, name)]
        if self._axes.any():
            self.levels.append(_vibration_level("vibration", LEAST_RMS_DB, "strength"))

    def _swing_levels(self, spec: SensorSpec, name: str) -> list[Level]:
        if not self._spectra:
            rms = Level(f"{name}, RMS", DECIBELS, LEAST_RMS_DB, "other")
            return [rms] if self._shape[0] > 1 else []
        stands_alone = not self._axes.any() and name in spec.layout.main_channels
        kind: LevelKind = "strength" if stands_alone else "other"
        levels = [
            _vibration_level(f"{name}, RMS", LEAST_RMS_DB, kind),
            _vibration_level(f"{name}, kurtosis", LEAST_BAND_DB),
        ]
        for low, high in self._spectra.bands:
            band = _vibration_level(f"{name}, {low:,.9g} to {high:,.9g} Hz", LEAST_BAND_DB)
            levels.append(replace(band, series=name, band=(low, high)))
        if self._spectra.has_envelope:
            levels.append(_vibration_level(f"{name}, envelope", LEAST_BAND_DB))
        return levels

    def write_graph(self, windows: Tensor) -> Tensor:
        samples = self._shape[0]
        if samples == 1:
            centred: Tensor = windows.flatten() - self._centre
            return centred
        series = (windows.transpose(0, 2, 1) - self._centre[:, None]) / self._size[:, None]
        mean = series.mean(2, keepdims=True)
        swing = series - mean
        floors, to_db = self._floors[:, None], np.array([[DB_PER_LOG]])
        squares = swing * swing
        powers = [squares.mean(2, keepdims=True)]
        if self._spectra:
            bands = len(self._spectra.bands)
            powers += [squares.op("ReduceSumSquare", axes=[2]), *self._spectra.powers(swing)]
            floors = np.hstack([floors, 3 * samples * floors**2, floors.repeat(bands, 1) / bands])
            to_db = DB_PER_LOG * np.eye(2 + bands)
            to_db[0, 1] = -2 * DB_PER_LOG  # kurtosis is the fourth moment over the second, squared
        parts = [mean * self._size[:, None], (concatenate(powers, 2) + floors).op("Log") @ to_db]
        parts += self._spectra.envelope(swing) if self._spectra else []
        levels: Tensor = concatenate(parts, axis=2).flatten()
        if not self._axes.any():
            return levels
        shares = self._axes * self._size**2 / np.square(self._size[self._axes]).sum()
        overall = powers[0].flatten() @ shares[:, None] + float(self._floors @ shares)
        return concatenate([levels, overall.op("Log") * DB_PER_LOG])


def _mean_level(spec: SensorSpec, name: str, step: float) -> Level:
    unit = "" if spec.shape else _symbol(spec.layout.unit_of(name))
    if spec.layout.is_thermometer:
        return Level(name, unit, max(step, LEAST_PROBE_DEGREES), "heat")
    if name in ACCEL_CHANNELS and spec.profile.resting_magnitude:
        return Level(name, unit, max(step, LEAST_TILT * spec.profile.resting_magnitude), "tilt")
    return Level(name, unit, step, "other")


def _vibration_level(name: str, step: float, kind: LevelKind = "other") -> Level:
    return Level(name, DECIBELS, step, kind, LEAST_SLOW_DB)


class _Frames:
    """The picture's mean, its extremes and each ninth against that, and how much it moves."""

    def __init__(self, spec: SensorSpec, windows: Floats) -> None:
        rows, columns = spec.shape or (1, windows.shape[-1])
        pixels = windows.reshape(len(windows), -1, rows * columns)
        self._shape = pixels.shape[1:]
        noise = float(np.median(pixels.std(axis=1 if pixels.shape[1] > 1 else 0)))
        self._noise = max(noise, _resolution(pixels[:8]))
        unit = _symbol(spec.unit)
        least = max(2 * self._noise, LEAST_DEGREES * (unit in ("°C", "°F", "K")))
        down, across = ROWS if rows >= 3 else ("",), COLUMNS if columns >= 3 else ("",)
        self._regions = np.kron(averaging(rows, len(down)), averaging(columns, len(across))).T
        self.levels = [Level(x, unit, least, "heat") for x in ("whole picture", "hottest pixel")]
        self.levels.append(Level("coldest pixel", unit, least, "other"))
        for row, column in product(range(len(down)), range(len(across))):
            place = " ".join(filter(None, (down[row], across[column]))) or "all"
            ninth = Level(f"{place} of the picture", unit, least, "other", region=(row, column))
            self.levels.append(ninth)
        if self._shape[0] > 1:
            self.levels.append(Level("movement in the picture", DECIBELS, LEAST_BAND_DB, "other"))
        self._people = None  # the contrast up to which nothing in a room is strange
        if spec.room:
            pictures = pixels.mean(axis=1)
            self._people = HOTTER_THAN_PEOPLE * float((pictures.max(1) - pictures.mean(1)).max())
            self.levels = self.levels[1:2]

    def write_graph(self, windows: Tensor) -> Tensor:
        frames = windows.reshape(0, *self._shape)
        picture = frames.mean(1)
        whole = picture.mean(1, True)
        contrast = picture - whole  # so that a warmer day changes only the whole
        if self._people is not None:
            return contrast.max(1, True).op("Max", self._people)
        parts = [whole, contrast.max(1, True), contrast.min(1, True), contrast @ self._regions]
        if self._shape[0] > 1:
            swing = (frames - picture.reshape(0, 1, -1)).flatten()
            floor = self._noise**2 * math.prod(self._shape)
            parts.append((swing.op("ReduceSumSquare", axes=[1]) + floor).op("Log") * DB_PER_LOG)
        return concatenate(parts)


def _resolution(values: Floats) -> float:
    """The least difference between two readings, as far as 32 bits can tell."""
    gaps, size = np.diff(np.unique(values)), float(np.abs(values).max())
    return max(float(gaps.min()), 1e-6 * size) if len(gaps) else STEADY_SHARE * (size or 1.0)


def _symbol(unit: str) -> str:
    return SYMBOLS.get(unit, unit)
