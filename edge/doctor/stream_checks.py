"""Findings about each sensor's link, and about the samples that come over it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from edge.contract import Contract
from edge.doctor.system import System
from edge.engine.engine import Engine
from edge.engine.supervisor import FIRST_SAMPLE_S
from edge.inputs.health import Health
from edge.protocol.delivery import Finding
from edge.service.pump import Pump
from edge.signals.faults import REPAIRED_KINDS
from edge.signals.windows import STRETCH_S
from firmware_bridge.sources.handshake import LISTEN_S
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.units import format_rate

_WORRYING_LOSS = 0.01
_SPOILING_LOSS = 0.1
_WAKING_S = LISTEN_S + 3.0  # by then a silent sensor has been sent its start commands
_ASK_EVERY_S = 0.25
_UNHEARD = "No samples came. Check the sensor's power and wiring, and its sketch."


def check_streams(system: System, heard: Sequence[Health], expected: bool) -> Iterator[Finding]:
    """Check each sensor. Unless they are ``expected``, a port may be silent while others work."""
    may_be_silent = not expected and any(one.state == "streaming" for one in heard)
    for sensor in heard:
        if sensor.state == "streaming":
            yield from _check_stream(system, sensor)
        else:
            rivals = _rivals(system, sensor) if sensor.state == "offline" else ""
            message = (sensor.problem or _UNHEARD) + rivals
            yield Finding(sensor.name, "warning" if may_be_silent else "failed", message)


def _check_stream(system: System, sensor: Health) -> Iterator[Finding]:
    rate = format_rate(sensor.measured_rate_hz or sensor.rate_hz or 0)
    baud = f", {sensor.baud} baud" if sensor.baud else ""
    yield Finding(sensor.name, "ok", f"{rate} on {sensor.port} ({sensor.format}{baud}).")
    for remark in filter(None, (sensor.problem, *sensor.notes)):
        yield Finding(sensor.name, "warning", remark)
    if (share := sensor.lost / max(1, sensor.lost + sensor.samples)) >= _WORRYING_LOSS:
        yield Finding(
            sensor.name,
            "failed" if share >= _SPOILING_LOSS else "warning",
            f"{sensor.lost:,} of {sensor.lost + sensor.samples:,} samples were lost. Close any "
            "other program that reads the port, and check the cable and the sensor's wires."
            + _rivals(system, sensor),
        )
    for kind, message in sensor.faults.items():
        is_grave = kind not in (*REPAIRED_KINDS, "gaps")
        yield Finding(sensor.name, "failed" if is_grave else "warning", message)


def _rivals(system: System, sensor: Health) -> str:
    readers = ", ".join(system.other_readers(sensor.port)) if sensor.port else ""
    return f" The port is open in {readers}." if readers else ""


def listen(
    settings: Sequence[SensorSetting],
    contract: Contract | None,
    capture: Path | None = None,
    at_least_s: float = 0.0,
) -> list[Health]:
    """Open the sources as the service would, and report on them."""
    engine = Engine(settings=settings)
    engine.expect(contract)
    with closing(Pump(engine, capture).start(wait=True)) as pump:
        time.sleep(at_least_s)
        sample_s = max(STRETCH_S, contract.window.seconds if contract else 0)
        return until_clear(pump.health, sample_s, at_least_s)


def until_clear(
    ask: Callable[[], list[Health]], sample_s: float = 0.0, waited_s: float = 0.0
) -> list[Health]:
    """Ask about the sensors until each has had the time to show how it is."""
    start = time.monotonic() - waited_s
    while True:
        sensors, waited_s = ask(), time.monotonic() - start
        if waited_s > FIRST_SAMPLE_S or all(_is_clear(x, sample_s, waited_s) for x in sensors):
            return sensors
        time.sleep(_ASK_EVERY_S)


def _is_clear(sensor: Health, sample_s: float, waited_s: float) -> bool:
    if sensor.state == "streaming":
        if sensor.gaps:  # it takes longer to tell whether such a stream ever fills a window
            return "stutter" in sensor.faults
        return bool(sensor.measured_rate_hz) and sensor.samples >= sample_s * (sensor.rate_hz or 0)
    return sensor.state in ("offline", "mismatch") or (
        sensor.state == "silent" and waited_s > _WAKING_S
    )
