"""How to recognise, start and read each chip."""

import math
import struct
from binascii import b2a_base64

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from .streams import Steps, Stream

RATE_HZ = 100
CHANNELS = ["ax", "ay", "az", "gx", "gy", "gz"]
MPU_IDS = b"\x68\x70\x71\x72\x73\x98"  # the MPU-6050, then the relatives that are sold as one


class Decimator:
    """Keeps one sample in ``factor``, after a filter that passes 30 Hz and stops 70 Hz and more.

    The chips' own filters are too gentle for 100 Hz: they dull 25 Hz, and let 120 Hz show as 20.
    """

    def __init__(self, factor: int, width: int, gain: int) -> None:
        angles = [math.pi * n / factor for n in range(-4 * factor, 4 * factor + 1)]
        taps = [(0.54 + 0.46 * math.cos(a / 4)) * (math.sin(a) / a if a else 1) for a in angles]
        self._taps = [round(4096 * gain * tap / sum(taps)) for tap in taps]
        self._factor, self._width = factor, width
        self._values: list[int] = []

    def feed(self, values: "Sequence[int]") -> list[int]:
        """The samples that these complete. Both come flat, one channel after another."""
        self._values.extend(values)
        kept, held, width = [], self._values, self._width
        while len(held) >= len(self._taps) * width:
            for at in range(width):
                total = 2048
                for tap in self._taps:
                    total += tap * held[at]
                    at += width
                kept.append(max(-32768, min(total >> 12, 32767)))
            self._values = held = held[self._factor * width :]
        return kept


def motion(
    stream: "Stream",
    take: "Callable[[], Sequence[int]]",
    chip_hz: int,
    per_g: int,
    width: int = 3,
    room: int = 32,
) -> "Steps":
    """Keep emptying a chip's FIFO of ``room`` samples with ``take``, and send them."""
    factor = 1 if stream.board.vibration else chip_hz // RATE_HZ
    gain = 8 if factor > 1 and per_g == 256 else 1  # keeps the finer steps that filtering gives
    decimator = Decimator(factor, width, gain)
    units: dict[str, object] = {"unit": "g", "counts_per_unit": per_g * gain}
    if width == 6:
        units.update(gyro_unit="deg/s", counts_per_gyro_unit=16.4)
    stream.start(chip_hz // factor, encoding="int16", channels=CHANNELS[:width], **units)
    emptied_us = stream.board.now_us()
    while True:
        since_us, emptied_us = emptied_us, stream.board.now_us()
        values = take()
        # Time tells, as the chip's own count would not if the hold-up came just after it was read.
        if (stream.board.now_us() - since_us) * chip_hz > 900_000 * room:
            raise OSError("its FIFO overflowed")
        values = decimator.feed(values) if factor > 1 else values
        if values:
            stream.send(struct.pack(f"<{len(values)}h", *values), len(values) // width)
        yield min(15, 200 * room // chip_hz)  # a fifth of the time in which it fills


def mpu6050(stream: "Stream") -> "Steps":
    """An MPU-6050 or a relative, at 16 g and 2000 deg/s."""
    chips = [x for x in stream.chips_at((0x68, 0x69), 0x75) if x.read(0x75)[0] in MPU_IDS]
    if not chips:
        return
    chip, is_fast = chips[0], stream.board.vibration
    is_original, width = chip.read(0x75)[0] == 0x68, 3 if is_fast else 6
    chip.write((0x6B, 0x80))  # reset
    yield 100
    chip.write((0x6B, 0x01), (0x1B, 0x18), (0x1C, 0x18))  # awake on the gyro's clock; the ranges
    if is_fast and is_original:
        chip.write((0x1A, 0), (0x19, 7))  # the widest filter, 260 Hz, divides from 8 kHz
    else:
        chip.write((0x1A, 1), (0x19, 0 if is_fast else 1))  # 184 Hz, which divides from 1 kHz
    if not is_original:
        chip.write((0x1D, 0 if is_fast else 1))  # its accelerometer has a filter of its own
    yield 50
    chip.write((0x6A, 0x40), (0x23, 0x08 if is_fast else 0x78))  # the FIFO, and what goes in

    def take() -> "Sequence[int]":
        count = struct.unpack(">H", chip.read(0x72, 2))[0] // (2 * width) * width
        return struct.unpack(f">{count}h", chip.read(0x74, 2 * count)) if count else ()

    room = (1024 if is_original else 512) // (2 * width)
    yield from motion(stream, take, 1000 if is_fast else 500, 2048, width, room)


def adxl345(stream: "Stream") -> "Steps":
    """An ADXL345 at 16 g. Its filter is always at half its rate."""
    chips = [x for x in stream.chips_at((0x53, 0x1D), 0x00) if x.read(0x00)[0] == 0xE5]
    if not chips:
        return
    chip, is_fast = chips[0], stream.board.vibration
    # Stand by, full resolution, the rate, empty the FIFO, and measure.
    chip.write((0x2D, 0), (0x31, 0x0B), (0x2C, 0x0D if is_fast else 0x0C), (0x38, 0), (0x2D, 8))
    yield 20
    chip.write((0x38, 0x80))  # the FIFO keeps the latest 32 samples

    def take() -> "Sequence[int]":
        count = chip.read(0x39)[0] & 0x3F
        return struct.unpack(f"<{3 * count}h", b"".join(chip.read(0x32, 6) for _ in range(count)))

    yield from motion(stream, take, 800 if is_fast else 400, 256)


def lis3dh(stream: "Stream") -> "Steps":
    """A LIS3DH at 400 Hz. Its FIFO keeps only ten bits, so the range is 8 g."""
    chips = [x for x in stream.chips_at((0x18, 0x19), 0x0F) if x.read(0x0F)[0] == 0x33]
    if not chips:
        return
    chip = chips[0]
    # No high-pass filter, the range, the FIFO on and empty, and the rate.
    chip.write((0x21, 0), (0x23, 0x20), (0x24, 0x40), (0x2E, 0), (0x20, 0x77))
    yield 20
    chip.write((0x2E, 0x80))  # the FIFO keeps the latest 32 samples

    def take() -> "Sequence[int]":
        count = chip.read(0x2F)[0] & 0x1F
        return struct.unpack(f"<{3 * count}h", chip.read(0xA8, 6 * count)) if count else ()

    yield from motion(stream, take, 400, 4000)


def mlx90640(stream: "Stream") -> "Steps":
    """An MLX90640. It goes out raw with its calibration, as the sums are too slow on a board."""
    chips = stream.chips_at((0x33,), 0x800D, bits=16)
    if not chips:
        return
    chip, data = chips[0], bytearray(1664)

    def fetch(first: int) -> "Steps":
        size = 104 if stream.board.vibration else 416  # all at once would hold the bus for 37 ms
        for at in range(0, len(data), size):
            data[at : at + size] = chip.read(first + at // 2, size)
            yield 0

    yield from fetch(0x2400)
    # 18 bits in a chess pattern, two halves to a frame. Fast motion leaves the port room for one.
    rate_hz, control = (1, 0x1901) if stream.board.vibration else (4, 0x1A01)
    chip.write((0x800D, control), (0x8000, 0x0030))
    calibration = b2a_base64(data).decode().strip()
    stream.start(rate_hz, encoding="mlx90640", shape=[24, 32], unit="degC", calibration=calibration)
    has_first_half = False
    while True:
        yield 15
        status = chip.read(0x8000, 2)[1]
        if status & 8:
            chip.write((0x8000, 0x0030))
            if status & 1 and has_first_half:
                yield from fetch(0x0400)
                if struct.unpack(">H", chip.read(0x800D, 2))[0] != control:
                    raise OSError("it lost power")
                stream.send(bytes(data))
            has_first_half = has_first_half or not status & 1


def amg8833(stream: "Stream") -> "Steps":
    """An AMG8833. It has no id, and must not be mistaken for a clock chip, which it would set."""
    chips = [
        x
        for x in stream.chips_at((0x69, 0x68), 0x00)
        if x.read(0x75)[0] not in MPU_IDS
        and x.read(0x00)[0] in b"\x00\x10\x20\x21"  # its modes
        and all(word < 4096 for word in struct.unpack("<32H", x.read(0x80, 64)))
    ]
    if not chips:
        return
    chips[0].write((0x00, 0))  # awake
    yield 50
    chips[0].write((0x01, 0x3F))  # reset
    yield 2
    chips[0].write((0x01, 0x30), (0x03, 0), (0x02, 0))  # no flags, no interrupts, 10 a second
    yield 200
    stream.start(10, encoding="int16", shape=[8, 8], unit="degC", counts_per_unit=4)
    while True:
        yield stream.until_next(100)
        words = struct.unpack("<64H", chips[0].read(0x80, 128))
        stream.send(struct.pack("<64h", *[(word & 0x7FF) - (word & 0x800) for word in words]))


def mlx90614(stream: "Stream") -> "Steps":
    """An MLX90614, which gives the temperature of what it faces."""
    chips = stream.chips_at((0x5A,), 0x07)
    if not chips:
        return
    stream.start(1, encoding="float32", channels=["temperature"], unit="degC")
    while True:
        yield stream.until_next(1000)
        reply, remainder = chips[0].read(0x07, 3), 0
        for byte in b"\xb4\x07\xb5" + reply:  # the CRC-8 covers the whole transfer
            remainder ^= byte
            for _ in range(8):
                remainder = remainder << 1 ^ (0x107 if remainder & 0x80 else 0)
        if remainder or reply[1] & 0x80:
            raise OSError("its reply was damaged, as on a bus faster than 100 kHz")
        stream.send(struct.pack("<f", (reply[0] | reply[1] << 8) / 50 - 273.15))


def ds18b20(stream: "Stream") -> "Steps":
    """The first DS18B20 on the 1-Wire pin."""
    probes, last = stream.board.probes, 0.0
    found = sorted(probes.scan())
    if not found:
        return
    stream.start(1, encoding="float32", channels=["temperature"], unit="degC")
    while True:
        probes.convert_temp()
        yield 800
        yield stream.until_next(1000)
        degrees = probes.read_temp(found[0])
        if degrees != 85 or abs(degrees - last) < 5:  # 85 is also what it says after losing power
            stream.send(struct.pack("<f", degrees))
            last = degrees


SENSORS = (
    ("accel", (mpu6050, adxl345, lis3dh)),
    ("thermal", (mlx90640, amg8833)),
    ("temperature", (mlx90614, ds18b20)),
)
