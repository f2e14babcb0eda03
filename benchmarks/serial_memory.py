"""Memory over two hours of streaming, sped up, with the sensors unplugged every minute.

Simulated 100 Hz motion and 8 Hz 24x32 frames go as text through two pseudo-terminals into the
engine, which has to find the ports and measure the rates each time. The clock that it is given
moves on 40 ms at each poll, without waiting.
"""

import argparse
import gc
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import psutil

from edge.engine.engine import Engine
from edge.service.pump import Pump
from firmware_bridge.layout import MOTION_CHANNELS, Layout
from firmware_bridge.simulator import VirtualPort, open_virtual_port
from firmware_bridge.text.names import frame_layout
from tests.support.ports import MOTION, THERMAL, contract

POLL_S = 0.04
PLUGGED_S, UNPLUGGED_S, FINDING_S = 56, 1.6, 2.4
WARM_UP_MINUTES = 5
# The allocator's free space fragments, so resident memory creeps up by about 1 MB and stays there.
ALLOWED_GROWTH_KB = 2048
LAYOUTS = {"accel": Layout(MOTION_CHANNELS[:3]), "thermal": frame_layout(24, 32)}
RATES_HZ = {"accel": 100, "thermal": 8}
LINES = {"accel": b"0.12,-0.34,9.81\r\n", "thermal": b"25.00," * 768 + b"\r\n"}


class Soak:
    def __init__(self, folder: Path) -> None:
        self.folder, self.now = folder, 0.0
        self.sent = Counter()
        os.environ["FIELDELM_PORTS"] = str(folder / "*")
        self.pump = Pump(Engine())
        self.pump.engine.expect(contract(MOTION, THERMAL))
        self.pump.open(wait=True)

    def minute(self) -> None:
        ports = {name: open_virtual_port(self.folder / name) for name in LAYOUTS}
        self.run(FINDING_S, {})
        for port in ports.values():
            port.write(b"\n", 1)
        self.run(PLUGGED_S, ports)
        for port in ports.values():
            port.close()
        self.run(UNPLUGGED_S, {})

    def run(self, seconds: float, ports: dict[str, VirtualPort]) -> None:
        for step in range(round(seconds / POLL_S)):
            for name, port in ports.items():
                per_poll = RATES_HZ[name] * POLL_S
                count = int((step + 1) * per_poll) - int(step * per_poll)
                if count:
                    port.write(LINES[name] * count, 1)
                    self.sent[name] += count
            self.now += POLL_S
            self.pump.poll(self.now)

    @property
    def received(self) -> Counter:
        return Counter({health.name: health.samples for health in self.pump.health()})


class Held(NamedTuple):
    resident_kb: int
    objects: int
    files: int


def held_after(soak: Soak, minutes: int) -> Held:
    for _ in range(minutes):
        soak.minute()
    sys._clear_type_cache()  # it keeps up to 4,096 names alive
    gc.collect()
    process = psutil.Process()
    return Held(process.memory_info().rss // 1024, sys.getallocatedblocks(), process.num_fds())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=120, help="of the stream's time")
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder:
        soak, start = Soak(Path(folder)), time.process_time()
        first, last = held_after(soak, WARM_UP_MINUTES), held_after(soak, minutes)
        soak.pump.close()
    print(f"{minutes} minutes and unpluggings, after {WARM_UP_MINUTES} to warm up")
    print(f"Live Python objects: {first.objects:,}, then {last.objects:,}")
    print(f"Resident memory: {first.resident_kb:,} kB, then {last.resident_kb:,} kB")
    print(f"Open files: {first.files}, then {last.files}")
    print(f"Samples: {soak.sent.total():,} sent, {soak.received.total():,} received")
    print(f"CPU, sending included: {time.process_time() - start:.0f} s")
    leaks = last.objects - first.objects >= minutes or last.files > first.files
    grew = last.resident_kb - first.resident_kb > ALLOWED_GROWTH_KB
    raise SystemExit(leaks or grew or soak.sent != soak.received)


if __name__ == "__main__":
    main()
