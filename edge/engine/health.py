"""How each sensor is doing, from what its source and the engine know, with the fix for a fault."""

from collections.abc import Mapping

from edge.contract import Contract, ContractError, SensorSpec
from edge.engine.engine import Engine
from edge.inputs.health import Health, State
from edge.inputs.sensor import Sensor
from edge.signals.conform import check_fit
from edge.signals.windows import STRETCH_S, faults_in
from firmware_bridge.sources.hub import NO_PORTS
from firmware_bridge.sources.source import SourceState

RESTING_S = 10.0  # of a stream, to tell its unit from

Sources = Mapping[str, SourceState]


def health_of(engine: Engine, sources: Sources) -> list[Health]:
    """Each sensor and, while every port is searched with no model, each port that has none."""
    inputs = engine.inputs
    sensors = list(inputs.sensors.values())
    if not (inputs.settings or inputs.specs):
        heard = {sensor.source for sensor in sensors}
        for port, source in sources.items():
            names = [name for name in source.reported if name] or [source.label]
            sensors += [Sensor(name, port) for name in names if port not in heard]
    return [_health(engine, sensor, sources) for sensor in sensors]


def check_sensors(engine: Engine, contract: Contract) -> None:
    """Raise ContractError if the sensors that are running could not feed another model.

    One that is unplugged, or has not been found yet, cannot be held against it.
    """
    inputs = engine.inputs
    matches, live = inputs.matches_for(contract.sensors), inputs.live()
    names = [setting.name for setting in inputs.settings] or list(live)
    for spec in contract.sensors:
        if spec.name in matches and (problem := matches[spec.name].problem):
            raise ContractError(problem)
        if names and spec.name not in names:
            raise ContractError(
                f"It needs the sensor {spec.name} with {spec.layout.describe()}, and the device "
                f"has {', '.join(names)}."
            )
        if sensor := live.get(spec.name):
            check_fit(sensor.layout, sensor.rate_hz, spec, contract.window.seconds)
            for fault in faults_in(spec.name, sensor.recent(RESTING_S), spec):
                if fault.kind == "unit":
                    raise ContractError(fault.message)


def _health(engine: Engine, sensor: Sensor, sources: Sources) -> Health:
    port = sensor.match.heard.source if sensor.match else sensor.source
    source, clock = sources.get(port or "", SourceState("")), sensor.clock
    spec = next((spec for spec in engine.inputs.specs if spec.name == sensor.name), None)
    if sensor.name in engine.misfits and sensor.match:
        health = Health(sensor.name, "mismatch", engine.misfits[sensor.name])
    elif sensor.match or (port and (not sensor.connections or _is_given(engine, sensor))):
        health = Health(sensor.name, *_condition(sensor, source))
    else:
        state: State = "offline" if sensor.connections else "searching"
        health = Health(sensor.name, state, _search_advice(engine, sensor, spec, sources))
    health.port, health.format, health.baud = port, source.format, source.baud
    health.rate_hz, health.declared_rate_hz = clock.rate_hz, clock.declared_hz
    health.measured_rate_hz = float(f"{clock.measured.rate_hz:.4g}") if clock.measured else None
    health.samples, health.lost, health.gaps = sensor.samples, sensor.lost, sensor.gaps
    health.reconnects, health.stderr = max(0, sensor.connections - 1), source.log
    health.notes = sensor.notes
    if sensor.rate_hz:
        health.channels, health.unit = len(sensor.layout.channels), sensor.layout.unit
    if engine.classifier:
        counts = engine.classifier.fault_counts.items()
        health.faulty_windows = {kind: n for (name, kind), n in counts if name == sensor.name}
    if sensor.is_live(engine.inputs.now) and health.state != "mismatch":
        health.faults = _faults(engine, sensor, spec)
        window = engine.inputs.contract.window if spec and engine.inputs.contract else None
        if window and window.kind != "still" and sensor.is_stuttering(window.seconds):
            health.problem = health.faults["stutter"] = (
                f"It streams, but never for the {window.seconds:g} s that a window needs, so "
                "nothing is watched. Check its cable and power, and any pause in its sketch."
            )
    return health


def _faults(engine: Engine, sensor: Sensor, spec: SensorSpec | None) -> dict[str, str]:
    """Those of the last window or, with no windows, of the latest samples."""
    if engine.classifier:
        faults = engine.classifier.faults
    else:
        seconds = spec.samples / spec.rate_hz if spec and spec.rate_hz else 0.0
        faults = faults_in(sensor.name, sensor.recent(max(seconds, 2 * STRETCH_S)), spec)
    return {fault.kind: fault.message for fault in faults if fault.sensor == sensor.name}


def _is_given(engine: Engine, sensor: Sensor) -> bool:
    return any(setting.name == sensor.name for setting in engine.inputs.settings)


def _condition(sensor: Sensor, source: SourceState) -> tuple[State, str | None]:
    if not source.is_open:
        return "offline", source.problem
    if sensor.match and sensor.match.problem:
        return "mismatch", sensor.match.problem
    reported = source.reported.get(sensor.match.heard.stream if sensor.match else sensor.name)
    if sensor.match and not sensor.clock.is_silent:
        if sensor.clock.rate_hz is None:
            return "listening", None
        return "streaming", reported or source.rate_problem or sensor.timing_problem
    problem = reported or source.reported.get("")
    if problem or sensor.match or source.is_silent:
        stopped = "It has stopped sending. Check its power and wiring."
        return "silent", problem or source.problem or stopped
    return "listening", source.problem


def _search_advice(engine: Engine, sensor: Sensor, spec: SensorSpec | None, found: Sources) -> str:
    if spec is None:
        return f"{sensor.source} went away. Plug the sensor in again."
    if engine.inputs.settings:
        return f"None of the given ports sends {spec.name}. Add --sensor {spec.name}=PORT."
    if not found:
        return NO_PORTS
    said = (x.reported.get(spec.name) or x.reported.get("") or x.problem for x in found.values())
    sought = f"No port sends {spec.layout.describe()} yet (tried {', '.join(found)})."
    return " ".join([sought, *list(filter(None, said))[:3]])
