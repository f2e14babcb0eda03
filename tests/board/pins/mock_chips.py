"""Simulated chips on an I2C bus that takes bus time. This runs under MicroPython too.

Each accelerometer feels 0.5 g at 25 Hz along x, 0.5 g at 120 Hz along y, and gravity along z. Its
filter is of first order, the worst that its stated bandwidth allows: it dulls the most and stops
the least. Registers start as at power-on, and a FIFO fills by the chip's own clock.
"""

import math
import struct

ENODEV = 19


class Chip:
    fastest_hz = 400_000
    slope = 1.0  # of its own clock

    def __init__(self, now):
        self.now, self.registers = now, {}
        self.power_on()

    def power_on(self):
        self.registers = dict(self.AT_POWER_ON)

    def write(self, register, data):
        self.registers[register] = data[0]

    def read(self, register, count):
        return bytes(self.registers.get(register + at, 0) for at in range(count))


class Accelerometer(Chip):
    def power_on(self):
        super().power_on()
        self.fifo, self.next_s = [], self.now()

    def catch_up(self):
        rate_hz, bandwidth_hz = self.pace()
        if not rate_hz:
            self.next_s = self.now()
        while rate_hz and self.next_s < self.now():
            tones = [
                0.5
                * math.sin(2 * math.pi * hz * self.next_s)
                / math.sqrt(1 + (hz / bandwidth_hz) ** 2)
                for hz in (25, 120)
            ]
            self.store(tones + [1.0])
            self.next_s += 1 / (rate_hz * self.slope)

    def write(self, register, data):
        self.catch_up()
        super().write(register, data)


class Mpu6050(Accelerometer):
    AT_POWER_ON = ((0x75, 0x68), (0x6B, 0x40))
    FIFO_BYTES = 1024

    def pace(self):
        get = self.registers.get
        low_pass = get(0x1A, 0) & 7
        is_running = not get(0x6B) & 0x40 and get(0x6A, 0) & 0x40 and get(0x23, 0)
        rate_hz = (1000 if low_pass else 8000) / (1 + get(0x19, 0))
        return rate_hz if is_running else 0, (260, 184, 94, 44, 21, 10, 5)[low_pass]

    def store(self, g):
        get = self.registers.get
        counts = [round(x * (16384 >> (get(0x1C, 0) >> 3))) for x in g]
        if get(0x23) & 0x70 == 0x70:
            counts += [round(x * 131 / 2 ** (get(0x1B, 0) >> 3)) for x in (10, 0, -200)]
        # A full FIFO drops its oldest bytes, and its size is no multiple of a sample's.
        self.fifo = (self.fifo + list(struct.pack(f">{len(counts)}h", *counts)))[-self.FIFO_BYTES :]

    def write(self, register, data):
        super().write(register, data)
        if register == 0x6B and data[0] & 0x80:
            self.power_on()

    def read(self, register, count):
        self.catch_up()
        if register == 0x72:
            return struct.pack(">H", len(self.fifo))
        if register == 0x74:
            data, self.fifo = self.fifo[:count], self.fifo[count:]
            return bytes(data)
        return super().read(register, count)


class Mpu6500(Mpu6050):
    AT_POWER_ON = ((0x75, 0x70), (0x6B, 0x01))
    FIFO_BYTES = 512

    def pace(self):
        rate_hz, _ = super().pace()
        if rate_hz and not self.registers.get(0x1A, 0) & 7:
            rate_hz = 8000  # it ignores the divider there
        return rate_hz, (218, 218, 99, 45, 21, 10, 5)[self.registers.get(0x1D, 0) & 7]


class Adxl345(Accelerometer):
    AT_POWER_ON = ((0x00, 0xE5), (0x2C, 0x0A))

    def pace(self):
        rate_hz = 3200 / 2 ** (15 - self.registers[0x2C])
        return rate_hz if self.registers.get(0x2D, 0) & 8 else 0, rate_hz / 2

    def store(self, g):
        form = self.registers.get(0x31, 0)
        per_g = 256 if form & 8 else 256 >> (form & 3)
        sample = struct.pack("<3h", *[round(x * per_g) for x in g])
        self.fifo = (self.fifo + [sample])[-32:] if self.registers.get(0x38, 0) >> 6 == 2 else []

    def read(self, register, count):
        self.catch_up()
        if register == 0x39:
            return bytes([len(self.fifo)])
        if register == 0x32:  # a longer read runs on into other registers
            return self.fifo.pop(0) + bytes(count - 6)
        return super().read(register, count)


class Lis3dh(Accelerometer):
    AT_POWER_ON = ((0x0F, 0x33), (0x20, 0x07))

    def pace(self):
        rate_hz = (0, 1, 10, 25, 50, 100, 200, 400, 1620, 1344)[self.registers[0x20] >> 4]
        return rate_hz, rate_hz / (9 if self.registers.get(0x23, 0) & 8 else 2)

    def store(self, g):
        get = self.registers.get
        step_g = (0.004, 0.008, 0.016, 0.048)[get(0x23, 0) >> 4 & 3]
        sample = struct.pack("<3h", *[64 * round(x / step_g) for x in g])
        is_streaming = get(0x24, 0) & 0x40 and get(0x2E, 0) >> 6 == 2
        self.fifo = (self.fifo + [sample])[-32:] if is_streaming else []

    def read(self, register, count):
        self.catch_up()
        if register == 0x2F:
            return bytes([0x5F if len(self.fifo) == 32 else len(self.fifo) or 0x20])
        if register == 0x80 | 0x28:  # with the top bit, the address moves on, and rolls back
            return b"".join(self.fifo.pop(0) for _ in range(count // 6))
        return super().read(register, count)


class Amg8833(Chip):
    """Its first pixel is at -5.25 degrees, and the rest at 25."""

    AT_POWER_ON = ((0x80, 0xEB), (0x81, 0x0F)) + tuple((0x80 + 2 * n, 100) for n in range(1, 64))


class Ds3231(Chip):
    """A clock, whose 19 registers repeat. Its seconds read as a mode of the AMG8833 would."""

    AT_POWER_ON = ((0x00, 0x20), (0x04, 0x01), (0x05, 0x01), (0x0E, 0x1C), (0x11, 0x19))

    def write(self, register, data):
        raise SystemExit("the clock was set")

    def read(self, register, count):
        return bytes(self.registers.get((register + at) % 19, 0) for at in range(count))


def mlx90640_memories():
    """An EEPROM that is alike for every pixel but one, and a room with one warm spot."""
    eeprom = {16: 0x4000, 32: 0x7000, 33: 12100, 48: 6000, 49: 12273, 50: 0x0152, 51: 0x9D68}
    eeprom.update({52: 0x1111, 54: 0x5050, 55: 0x5050, 56: 0x2360, 63: 0x2889})
    eeprom.update({64 + pixel: 2 for pixel in range(768) if pixel != Mlx90640.BROKEN})
    ram = {Mlx90640.WARM: 150, 768: 19442, 778: 6000, 800: 1711, 810: 65536 - 13056}
    return eeprom, ram


class Mlx90640(Chip):
    WARM, BROKEN = 100, 300
    fastest_hz = 1_000_000

    def power_on(self):
        eeprom, self.scene = mlx90640_memories()
        self.registers = {0x2400 + at: word for at, word in eeprom.items()}
        self.registers.update({0x800D: 0x1901, 0x8000: 0})
        self.half, self.next_s = 0, self.now() + 0.5

    def write(self, register, data):
        kept = self.registers[register] & 7 if register == 0x8000 else 0
        self.registers[register] = struct.unpack(">H", data)[0] | kept

    def read(self, register, count):
        while self.next_s < self.now():
            for at, word in self.scene.items():
                if at >= 768 or (at // 32 + at) % 2 == self.half:
                    self.registers[0x400 + at] = word
            self.registers[0x8000], self.half = 8 | self.half, 1 - self.half
            self.next_s += 2 / 2 ** (self.registers[0x800D] >> 7 & 7)
        words = [self.registers.get(register + at, 0) for at in range(count // 2)]
        return struct.pack(f">{len(words)}H", *words)


class Mlx90614(Chip):
    """It gives the example of its data sheet, 0x3AD2 with the check byte 0x30: 28.01 degrees."""

    AT_POWER_ON = ((0x07, 0xD2), (0x08, 0x3A), (0x09, 0x30))
    fastest_hz = 100_000


class Bus:
    """``spend`` lets seconds pass."""

    def __init__(self, chips, speed_hz, spend):
        self.chips, self.speed_hz, self.spend = chips, speed_hz, spend

    def _transfer(self, address, count):
        is_there = address in self.chips
        self.spend(9 * (count if is_there else 1) / self.speed_hz)
        if not is_there:
            raise OSError(ENODEV)
        return self.chips[address]

    def readfrom_mem(self, address, register, count, addrsize=8):
        chip = self._transfer(address, 2 + addrsize // 8)
        data = chip.read(register, count)
        self.spend(9 * count / self.speed_hz)
        return data if self.speed_hz <= chip.fastest_hz else bytes(byte >> 1 for byte in data)

    def writeto_mem(self, address, register, data, addrsize=8):
        self._transfer(address, 1 + addrsize // 8 + len(data)).write(register, data)
