"""Runs main.py under MicroPython with a simulated board in place of its modules.

Time is simulated. It passes on the bus, on an ESP32's port of 115200 baud, and for an allowance of
what the slower Pico's interpreter needs. The arguments are the seconds to run, and steps such as
``0:plug:fast:68:Mpu6050``.
"""

import sys

import mock_chips

TRANSFER_S, CLOCK_READ_S = 150e-6, 40e-6
FILTER_S_PER_BYTE = 50e-6  # of motion: eight taps for each value, at 12 microseconds each
TICKS_WRAP, BYTES_PER_S, PORT_BUFFER = 1 << 30, 11_520, 128


class World:
    def __init__(self, seconds, steps):
        self.time_s, self.end_s, self.port_free_s = 0.0, seconds, 0.0
        self.steps = [step.split(":") for step in steps]
        self.chips = {"fast": {}, "slow": {}, "wire": {}}
        self.held_pulses = 0  # until a chip lets SDA go

    def spend(self, seconds):
        self.time_s += seconds
        if self.time_s > self.end_s:
            raise KeyboardInterrupt
        while self.steps and float(self.steps[0][0]) <= self.time_s:
            _, verb, *words = self.steps.pop(0)
            getattr(self, verb)(*words)

    def plug(self, bus, address, kind, slope="1"):
        chip = getattr(mock_chips, kind)(lambda: self.time_s) if bus != "wire" else float(kind)
        if bus != "wire":
            chip.slope = float(slope)
        self.chips[bus][int(address, 16)] = chip

    def unplug(self, bus, address):
        del self.chips[bus][int(address, 16)]

    def stall(self, seconds):
        self.time_s += float(seconds)

    def stick(self):
        self.held_pulses = 8

    def write(self, data):
        self.port_free_s = max(self.port_free_s, self.time_s) + len(data) / BYTES_PER_S
        self.spend(max(0, self.port_free_s - PORT_BUFFER / BYTES_PER_S - self.time_s))
        sys.stdout.buffer.write(data)


world = World(float(sys.argv[1]), sys.argv[2:])


class Bus(mock_chips.Bus):
    def _transfer(self, address, count):
        world.spend(TRANSFER_S)
        if world.held_pulses and self.speed_hz > 100_000:
            world.spend(0.05)
            raise OSError(110)
        return super()._transfer(address, count)

    def readfrom_mem(self, address, register, count, addrsize=8):
        data = super().readfrom_mem(address, register, count, addrsize)
        if register in (0x74, 0x32, 0xA8) and "VIBRATION = False" in SOURCE:
            world.spend(count * FILTER_S_PER_BYTE)
        return data


class Pin:
    OPEN_DRAIN = 2

    def __init__(self, number, mode=None, value=None):
        self.number = number

    def value(self, level=None):
        if level == 1 and self.number == 22:
            world.held_pulses = max(0, world.held_pulses - 1)
        return int(self.number != 21 or not world.held_pulses)


class Timer:
    def __init__(self, number):
        pass

    def init(self, period, callback):
        print(f"reset in {period} ms", file=sys.stderr)


class Probes:
    def __init__(self, wire):
        self.ready_s = float("inf")

    def scan(self):
        world.spend(0.015 if world.chips["wire"] else 0.001)
        return list(world.chips["wire"])

    def convert_temp(self):
        world.spend(0.002)
        self.ready_s = world.time_s + 0.75

    def read_temp(self, rom):
        world.spend(0.012)
        if rom not in world.chips["wire"]:
            raise Exception("CRC error")
        return world.chips["wire"][rom] if world.time_s >= self.ready_s else 85.0


class Module:
    def __init__(self, **members):
        for name, member in members.items():
            setattr(self, name, member)


def ticks_us():
    world.spend(CLOCK_READ_S)
    return (int(world.time_s * 1e6) - 2_000_000) % TICKS_WRAP  # it wraps after two seconds


sys.modules["time"] = Module(
    ticks_us=ticks_us,
    ticks_diff=lambda new, old: (new - old) % TICKS_WRAP,
    sleep_ms=lambda ms: world.spend(ms / 1e3),
    sleep_us=lambda us: world.spend(us / 1e6),
)
sys.modules["machine"] = Module(
    I2C=lambda number, sda, scl, freq: Bus(world.chips["fast"], freq, world.spend),
    SoftI2C=lambda sda, scl, freq, timeout: Bus(world.chips["slow"], freq, world.spend),
    Pin=Pin,
    Timer=Timer,
)
sys.modules["onewire"] = Module(OneWire=lambda pin: pin)
sys.modules["ds18x20"] = Module(DS18X20=Probes)
sys.modules["sys"] = Module(
    platform="esp32", implementation=Module(_machine="ESP32"), stdout=Module(buffer=world)
)
sys.path.append(".")
SOURCE = open("main.py").read()  # noqa: SIM115
try:
    exec(SOURCE, {})
except KeyboardInterrupt:
    pass
