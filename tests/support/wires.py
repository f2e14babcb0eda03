"""Simulated samples in each wire format, and what decoding them gives."""

import numpy as np

from firmware_bridge.layout import MOTION_CHANNELS, Layout, pixel_names
from firmware_bridge.wire.base import EncodedSensor
from firmware_bridge.wire.formats import FORMATS

ACCEL = Layout(MOTION_CHANNELS[:3])
IMU = Layout(MOTION_CHANNELS)
GRID = Layout(pixel_names(64), (8, 8))
CAMERA = Layout(pixel_names(768), (24, 32))

# format, what it is given, and how far it may round
SPOKEN = [
    ("text", ACCEL, 0),
    ("text", CAMERA, 0),
    ("edge-impulse", IMU, 0),
    ("plotter", ACCEL, 0),
    ("plotter", GRID, 0),
    ("adafruit-mpu6050", IMU, 0.005),
    ("adafruit-mpu6050-readings", IMU, 0.005),
    ("adafruit-adxl345", ACCEL, 0.005),
    ("adafruit-amg88xx", GRID, 0.005),
    ("adafruit-mlx90640", CAMERA, 0.05),
    ("sparkfun-grideye", GRID, 0.005),
    ("sparkfun-mlx90640", CAMERA, 0.005),
    ("witmotion", ACCEL, 0.00025),
    ("witmotion", IMU, 0.031),
    ("witmotion-ble", IMU, 0.031),
    ("gy-mcu90640", CAMERA, 0.005),
    ("framed", IMU, 1e-6),
]
SPOKEN_IDS = [f"{name}-{len(layout.channels)}" for name, layout, _ in SPOKEN]


def some_values(layout, count, seed=0):
    return np.random.default_rng(seed).uniform(-12, 12, (count, len(layout.channels)))


def speak(name, layout, values, rate_hz=100, sensor="accel"):
    """The greeting, then the bytes of each sample."""
    encoder = FORMATS[name].encoder([EncodedSensor(sensor, layout, rate_hz)])
    greeting = encoder.greeting()
    return [greeting] + [encoder.encode(0, at / rate_hz, row) for at, row in enumerate(values)]


def decode(name, *pieces):
    decoder = FORMATS[name].decoder()
    return [samples for piece in pieces for samples in decoder.feed(piece)]


def rows(runs):
    return [row for run in runs for row in run.values.tolist()]


def lost(runs):
    return sum(run.lost for run in runs)
