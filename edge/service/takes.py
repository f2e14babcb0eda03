"""Records a take from the live stream: the pieces that a device sends, and joining them up."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from edge.engine.engine import Engine
from edge.engine.supervisor import FIRST_SAMPLE_S
from edge.inputs.buffer import Buffer
from edge.inputs.sensor import Sensor
from edge.model.lesson import pack_signals, unpack_signals
from edge.progress import Progress
from edge.protocol.base import Working
from edge.protocol.live import TakePart
from edge.service.pump import IDLE_POLL_S, Pump
from edge.signals.grid import EDGE
from edge.signals.signal import Signal, Signals, joined
from edge.signals.windows import faults_in
from firmware_bridge.errors import FieldelmError, UsageError
from firmware_bridge.sources.settings import SensorSetting

SETTLE_S = 1.5  # for a second sensor to be found once the first has been
MAX_RECORDING_BYTES = 1_000_000_000


class SensorOfflineError(FieldelmError):
    """A sensor that is needed gives no samples."""

    kind = "sensor_offline"


def record(pump: Pump, seconds: float, from_start: bool = False) -> Iterator[TakePart | Working]:
    """The next ``seconds`` in pieces, from the sensors that were named, or else all found."""
    ends = [sensor.end for sensor in pump.live().values() if not from_start]
    yield from _wait_for_sensors(pump)
    live = pump.live()
    check_size(live.values(), seconds, MAX_RECORDING_BYTES)
    start = max([*ends, *(sensor.start for sensor in live.values())])
    for done, part in follow(pump, list(live), start, seconds):
        heard = (health for health in pump.health() if health.name in part)
        warnings = [f"{x.name}: {text}" for x in heard for text in (x.problem, *x.notes) if text]
        late = sorted(pump.live().keys() - live.keys())
        warnings += [f"{name} was found after the take began, and is not in it." for name in late]
        yield TakePart(done, pack_signals(part), warnings)


def record_sources(
    settings: Sequence[SensorSetting], seconds: float
) -> Iterator[TakePart | Working]:
    """What a service would answer to a request for a take, with no service."""
    with closing(Pump(Engine(settings=settings)).start(wait=False)) as pump:
        yield from record(pump, seconds, from_start=True)


def check_writable(folder: Path) -> None:
    """Refuse a folder before the take, and not after it."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise FieldelmError(f"Cannot write in {nearest}. Choose another --out.")


def collect(
    replies: Iterable[TakePart | Working], seconds: float, stage: str, progress: Progress
) -> tuple[Signals, list[str]]:
    """A take, and the warnings about it. Whatever ends it early, the samples so far are kept."""
    parts, warnings = list[Signals](), list[str]()
    try:
        for reply in replies:
            if isinstance(reply, TakePart):
                warnings += [text for text in reply.warnings if text not in warnings]
                if part := unpack_signals(reply.samples):
                    parts.append(part)
            doing = stage if parts else "Waiting for samples"
            progress(doing, int(10 * reply.seconds), int(10 * seconds))
    except (FieldelmError, KeyboardInterrupt) as error:
        if not parts:
            raise
        warnings.append(f"The take ended early. {error}".strip())
    signals = joined(parts)
    faults = [fault for name, signal in signals.items() for fault in faults_in(name, signal)]
    return signals, warnings + [f"{fault.sensor}: {fault.message}" for fault in faults]


def follow(
    pump: Pump, needed: Collection[str], start: float, seconds: float
) -> Iterator[tuple[float, Signals]]:
    """The seconds done and the new samples, until ``seconds`` are up or a needed sensor stops."""
    with pump.lock:
        sensors = {name: x for name, x in pump.engine.inputs.sensors.items() if x.rate_hz}
    layouts, taken = {name: x.layout for name, x in sensors.items()}, dict.fromkeys(sensors, start)
    while True:
        with pump.lock:
            live = pump.live()
            done = min(sensors[name].end + EDGE / sensors[name].rate_hz for name in needed) - start
            if changed := [name for name, x in sensors.items() if x.layout != layouts[name]]:
                raise SensorOfflineError(f"{changed[0]} changed its channels or unit. Try again.")
            part = {
                name: samples_in(x.buffer, x.rate_hz, taken[name], start + seconds)
                for name, x in sensors.items()
            }
        part = {name: signal for name, signal in part.items() if len(signal)}
        taken |= {name: s.times[-1] + 0.5 / sensors[name].rate_hz for name, s in part.items()}
        yield min(max(done, 0.0), seconds), part
        if done >= seconds:
            return
        if stopped := [name for name in needed if name not in live or pump.stopped.is_set()]:
            raise offline(pump, stopped[0])
        time.sleep(IDLE_POLL_S)


def samples_in(buffer: Buffer, rate_hz: float, start: float, end: float) -> Signal:
    """A sensor's samples in a span, with its edges placed as a window's are."""
    return buffer.between(start - EDGE / rate_hz, end - EDGE / rate_hz)


def check_size(sensors: Iterable[Sensor], seconds: float, limit_bytes: int) -> None:
    """Refuse a take whose samples would pass the limit."""
    per_second = sum(8 * sensor.rate_hz * (len(sensor.layout.channels) + 1) for sensor in sensors)
    if seconds * per_second > 0.98 * limit_bytes:
        longest = 0.98 * limit_bytes / per_second
        raise UsageError(f"With these sensors, one take is at most {longest:,.0f} s. Make several.")


def offline(pump: Pump, name: str | None) -> SensorOfflineError:
    """The error for a sensor that gives no samples or, without a name, for there being none."""
    found = [health for health in pump.health() if name in (health.name, None)]
    advice = next((x.problem for x in found if x.problem), "Check it with 'fieldelm doctor'.")
    if name is None:
        return SensorOfflineError(f"No sensor is streaming. {advice}")
    state = "does not fit" if found and found[0].state == "mismatch" else "is offline"
    return SensorOfflineError(f"The sensor {name} {state}. {advice}")


def _wait_for_sensors(pump: Pump) -> Iterator[Working]:
    deadline = time.monotonic() + FIRST_SAMPLE_S
    named = [setting.name for setting in pump.engine.inputs.settings]
    while not _are_streaming(live := pump.live(), named) or _is_measuring(pump):
        stuck = [health for health in pump.health() if health.name not in live]
        if time.monotonic() > deadline or (named and any(x.state == "mismatch" for x in stuck)):
            raise offline(pump, stuck[0].name if stuck else None)
        yield Working()
        time.sleep(IDLE_POLL_S)


def _is_measuring(pump: Pump) -> bool:
    """Whether a sensor, such as a thermometer beside a named one, is heard but not yet timed."""
    with pump.lock:
        inputs = pump.engine.inputs
        return any(sensor.is_settling(inputs.now, 0.0) for sensor in inputs.sensors.values())


def _are_streaming(live: dict[str, Sensor], named: list[str]) -> bool:
    if named:
        return all(name in live for name in named)
    return bool(live) and time.monotonic() - min(x.started_at for x in live.values()) > SETTLE_S
