"""Runs every check on a device.

Nothing here loads onnxruntime or a model: either may be what kills the service.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from edge.config import read_config
from edge.device.folder import SYSTEM_STATE, locked
from edge.device.migration import holds_state, opened
from edge.device.recovery import card_of
from edge.doctor import system_checks
from edge.doctor.runtime import probe_onnxruntime
from edge.doctor.service_checks import check_delivery, check_last_crash, check_watching
from edge.doctor.stream_checks import check_streams, listen, until_clear
from edge.doctor.system import System
from edge.inputs.health import Health
from edge.model.archive import unpack_model
from edge.model.manifest import Manifest
from edge.protocol.base import Working
from edge.protocol.delivery import Diagnosis, Doctor, Finding
from edge.protocol.live import Status, StatusReport
from edge.service import control
from firmware_bridge.errors import FieldelmError, ModelRefusedError, UsageError
from firmware_bridge.sources.listing import system_ports, system_sources
from firmware_bridge.sources.settings import PROGRAM_PREFIX, SensorSetting, parse_sensors

_FLASHED_CONFIG = "etc/fieldelm/config.toml"
_LOCK_WAIT_S = 5.0
_NOT_RUNNING = Finding(
    "service",
    "failed",
    "It is installed, but not running, so nothing is watched. Read why, and start it.",
    ("journalctl -u fieldelm -n 30", "sudo systemctl start fieldelm"),
)


def diagnose(folder: Path, request: Doctor, system: System | None = None) -> Diagnosis:
    """Check the computer, the state, and the sensors that are given or else found.

    A capture travels in the reply, to reach a user on another machine.
    """
    with tempfile.TemporaryDirectory() as scratch:
        capture = Path(scratch, "capture") if request.capture else None
        findings = list(_findings(system or System(), folder, request, capture))
        return Diagnosis(findings, capture.read_bytes() if capture and capture.exists() else None)


def _findings(
    system: System, folder: Path, request: Doctor, capture: Path | None
) -> Iterator[Finding]:
    settings = parse_sensors(request.sensors)
    yield from (system_checks.check_os(system), probe_onnxruntime())
    manifest = None
    try:
        status = _service_status(folder)
        yield from check_last_crash(folder, is_running=status is not None)
        if status is None:
            if _is_flashed(system, folder):
                yield _NOT_RUNNING
            manifest, warning = _stored_state(folder)
        else:
            warning = status.card.warning
        if warning:
            yield Finding("card", "warning", warning)
    except FieldelmError as error:
        yield Finding("state", "failed", str(error))
        status = None
    if status and _holds_ports(system, status, settings):
        if capture:
            raise UsageError(
                "The service holds the ports, so their bytes cannot be captured. Stop it first (on "
                "a flashed Pi: sudo systemctl stop fieldelm), or start it with 'run --capture'."
            )
        yield from _through_service(system, folder, status)
        return
    if manifest:
        yield Finding("model", "ok", f"The sensors are held against model {manifest.id}.")
    settings = settings or _flashed_settings(system, folder)
    ports = list(dict.fromkeys(setting.port for setting in settings)) or system_sources()
    contract = manifest.contract if manifest else None
    heard = listen(settings, contract, capture, request.seconds) if ports else []
    serial = [port for port in ports if not port.startswith(PROGRAM_PREFIX)]
    yield from system_checks.check_permissions(system, serial)
    yield from _check_sensors(system, heard, expected=bool(settings or manifest))


def _through_service(system: System, folder: Path, status: StatusReport) -> Iterator[Finding]:
    model = f"model {status.model}" if status.model else "no model"
    yield Finding("service", "ok", f"Running, with {model}. The sensors are shown as it sees them.")
    if status.rolled_back:
        yield Finding("service", "warning", status.rolled_back)
    heard = until_clear(lambda: (_service_status(folder) or status).sensors)
    yield from _check_sensors(system, heard, expected=bool(status.model))
    yield check_watching(lambda: _service_status(folder) or status)
    yield from check_delivery(_service_status(folder) or status)


def _check_sensors(system: System, heard: Sequence[Health], expected: bool) -> Iterator[Finding]:
    found = system_ports()
    states = {x.port: x.state for x in heard if x.port and not x.port.startswith(PROGRAM_PREFIX)}
    in_use, working = list(states), [port for port in states if states[port] != "offline"]
    has_program = any(x.port and x.port.startswith(PROGRAM_PREFIX) for x in heard)
    if found or in_use or not has_program:  # a program needs no serial port
        yield from system_checks.check_ports(system, list(dict.fromkeys(found + working)))
    yield system_checks.check_console(system, in_use or found)
    yield system_checks.check_modem_manager(system, in_use or found)
    yield from check_streams(system, heard, expected)


def _service_status(folder: Path) -> StatusReport | None:
    if (connection := control.connect(folder)) is None:
        return None
    [status] = control.ask(connection, Status())
    return None if isinstance(status, Working) else status


def _holds_ports(system: System, status: StatusReport, settings: Sequence[SensorSetting]) -> bool:
    held = {system.device(sensor.port) for sensor in status.sensors if sensor.port}
    return not settings or any(system.device(setting.port) in held for setting in settings)


def _stored_state(folder: Path) -> tuple[Manifest | None, str | None]:
    """The active model's manifest, and what is wrong with the card."""
    if not holds_state(folder):
        return None, None
    with locked(folder, _LOCK_WAIT_S), opened(folder) as store:
        store.check(everything=True)
        models, manifest = store.index.models, None
        with suppress(ModelRefusedError):
            manifest = unpack_model(store.model(models[0])).manifest if models else None
        return manifest, card_of(store).warning


def _flashed_settings(system: System, folder: Path) -> list[SensorSetting]:
    config = system.root / _FLASHED_CONFIG
    has_config = _is_flashed(system, folder) and config.exists()
    return parse_sensors(read_config(config).sensors) if has_config else []


def _is_flashed(system: System, folder: Path) -> bool:
    return folder == system.root / SYSTEM_STATE.relative_to("/")
