"""Runs ``fieldelm-sensors`` with simulated chips behind Linux's ioctl, in real time."""

import ctypes
import fcntl
import sys
import time
from pathlib import Path

import mock_chips

I2C_RDWR = 0x0707
chips = {0x68: mock_chips.Mpu6050(time.monotonic), 0x33: mock_chips.Mlx90640(time.monotonic)}
bus = mock_chips.Bus(chips, 400_000, time.sleep)


def ioctl(file, request, argument):
    if request != I2C_RDWR:
        return
    first, data = argument.msgs[0], bytes(argument.msgs[0])
    size = 2 if first.addr == 0x33 else 1
    register = int.from_bytes(data[:size])
    if argument.nmsgs == 1:
        bus.writeto_mem(first.addr, register, data[size:], 8 * size)
    else:
        reply = argument.msgs[1]
        answer = bus.readfrom_mem(first.addr, register, reply.len, 8 * size)
        ctypes.memmove(reply.buf, answer, reply.len)


if __name__ == "__main__":
    fcntl.ioctl = ioctl
    from firmware_bridge.board import pi

    pi.ONE_WIRE, pi.SLOW_BUS = Path.cwd(), Path("no-such-bus")
    sys.exit(pi.main())
