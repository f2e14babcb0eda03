"""Turns an MLX90640's raw words into temperatures, by section 11 of Melexis's data sheet.

The chip is read at 18 bits in the chess pattern, for which it is calibrated.
"""

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.layout import Floats

FRAME_BYTES = 1664  # of the RAM, and of the EEPROM too
EMISSIVITY = 0.95
_AIR_BELOW_CHIP = 8.0  # degrees; what the scene reflects is taken to be at the air's temperature
_KELVIN = 273.15
_RESOLUTION = 2  # the code for 18 bits
_ROW, _COLUMN = np.divmod(np.arange(768), 32)

Words = NDArray[np.int64]


def _bits(words: Words, lowest: int, count: int, is_signed: bool = True) -> Floats:
    """The number in ``count`` bits of each word."""
    values = np.asarray((words >> lowest) % 2**count, np.float64)
    return np.where(is_signed & (values >= 2 ** (count - 1)), values - 2**count, values)


def _nibbles(words: Words, is_signed: bool = True) -> Floats:
    """The four of each word, lowest first."""
    return np.column_stack([_bits(words, low, 4, is_signed) for low in (0, 4, 8, 12)]).ravel()


def _per_pixel(words: Words, average: Floats, own: Floats) -> Floats:
    """An average, plus a row's, a column's and the pixel's own difference, each with its scale."""
    own_scale, column_scale, row_scale, _ = 2 ** _nibbles(words[:1], is_signed=False)
    rows, columns = _nibbles(words[2:8])[_ROW], _nibbles(words[8:16])[_COLUMN]
    return np.asarray(average + rows * row_scale + columns * column_scale + own * own_scale)


class Calibration:
    """What one chip's EEPROM says about its pixels."""

    def __init__(self, eeprom: bytes) -> None:
        self._words = words = np.frombuffer(eeprom, ">u2").astype(np.int64)
        pixels, half = words[64:], (_ROW + _COLUMN) % 2
        self._is_bad = (pixels == 0) | (pixels & 1 == 1)
        own_scale, kta_scale, kv_scale, _ = 2 ** _nibbles(words[56:57], is_signed=False)
        kta_scale *= 256
        corner = _ROW % 2 + 2 * (_COLUMN % 2)
        kta_averages = _bits(words[[54, 54, 55, 55]] >> np.array([8, 0, 8, 0]), 0, 8)
        self._kta = (kta_averages[corner] + _bits(pixels, 1, 3) * own_scale) / kta_scale
        self._kv = _nibbles(words[52:53])[3 - corner] / kv_scale
        self._offset = _per_pixel(words[16:32], _bits(words[17], 0, 16), _bits(pixels, 10, 6))
        # Each half of the chess pattern has a blind pixel, which shows the package's own gradient.
        self._half, self._gradient = half, _bits(words[60], 0, 8) / 32
        self._blind_offset = _bits(words[58], 0, 10) + half * _bits(words[58], 10, 6)
        self._blind_kta = _bits(words[59], 0, 8) / kta_scale
        self._blind_kv = _bits(words[59], 8, 8) / kv_scale
        blind_alpha = 8 * _bits(words[57], 0, 10) * (1 + _bits(words[57], 10, 6) / 256)
        alpha = _per_pixel(words[32:48], _bits(words[33], 0, 16, False), _bits(pixels, 4, 6))
        self._alpha = (alpha - self._gradient * blind_alpha) / 2.0 ** (30 + (words[32] >> 12))
        # The sensitivity changes with the scene's temperature, at another slope in each range.
        scale, second, third, step = _nibbles(words[63:64], is_signed=False)
        self._starts = np.array(
            [-40, 0, 10 * (step % 4) * second, 10 * (step % 4) * (second + third)]
        )
        slopes = _bits(words[[61, 61, 62, 62]] >> np.array([0, 8, 0, 8]), 0, 8)
        self._slopes = slopes / 2 ** (8 + scale)
        across = 1 + self._slopes[:3] * np.diff(self._starts)
        self._at_starts = np.array([1 / across[0], 1, across[1], across[1] * across[2]])

    def temperatures(self, frame: bytes) -> Floats:
        """The 768 pixels in degrees Celsius, with NaN for those that are broken."""
        ram = np.frombuffer(frame, ">i2").astype(np.float64)
        with np.errstate(all="ignore"):  # a garbled frame gives NaN
            volts, warmth = self._conditions(ram)
            gain = _bits(self._words[48], 0, 16) / ram[778]
            drift = (1 + self._blind_kta * warmth) * (1 + self._blind_kv * volts)
            blind = gain * ram[[776, 808]][self._half] - self._blind_offset * drift
            offset = self._offset * (1 + self._kta * warmth) * (1 + self._kv * volts)
            signal = (gain * ram[:768] - offset - self._gradient * blind) / EMISSIVITY
            alpha = self._alpha * (1 + _bits(self._words[60], 8, 8) / 8192 * warmth)
            degrees = self._scene(signal / alpha, warmth + 25 + _KELVIN)
        return np.where(self._is_bad | ~np.isfinite(degrees), np.nan, degrees)

    def _conditions(self, ram: Floats) -> tuple[Floats, Floats]:
        """How far the supply is above 3.3 V, and the chip above 25 degrees."""
        words = self._words
        supply = ram[810] * 2.0 ** ((words[56] >> 12 & 3) - _RESOLUTION)
        volts = (supply - 32 * (words[51] & 255) + 16384) / (32 * _bits(words[51], 8, 8))
        sensed = 2**18 * ram[800] / (ram[800] * ((words[16] >> 12) / 4 + 8) + ram[768])
        sensed /= 1 + _bits(words[50], 10, 6) / 4096 * volts
        return volts, (sensed - _bits(words[49], 0, 16)) / (_bits(words[50], 0, 10) / 8)

    def _scene(self, radiance: Floats, chip_kelvin: Floats) -> Floats:
        air = (chip_kelvin - _AIR_BELOW_CHIP) ** 4
        background = air - (air - chip_kelvin**4) / EMISSIVITY
        rough = (radiance + background) ** 0.25 - _KELVIN
        nearer = (radiance / (1 + self._slopes[1] * rough) + background) ** 0.25 - _KELVIN
        within = self._starts[1:].searchsorted(nearer, side="right")
        slope = self._slopes[within] * (nearer - self._starts[within])
        sensitivity = self._at_starts[within] * (1 + slope)
        return np.asarray((radiance / sensitivity + background) ** 0.25 - _KELVIN)
