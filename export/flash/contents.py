"""What the user wants on the Pi, checked here, where a mistake is still cheap to mend."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlencode

import msgspec

from edge.actions.notifier import check_url
from edge.actions.settings import actions_for
from edge.api.model import Model
from edge.config import read_config
from edge.fleet.broker import parse_broker
from edge.fleet.topics import checked_name
from edge.model.archive import read_model_bytes, unpack_model
from edge.model.manifest import Manifest
from edge.page.address import EVERYWHERE, parse_listen
from edge.tuning import AS_TRAINED, ByLabel
from export.flash.boot_settings import THERMOMETER_BUSES, UART_PORT, Buses, pins_of_actions
from export.flash.installer.layout import BACKUP_FOLDER, CONFIG, MODEL_NAME
from export.flash.settings import Settings
from export.remote import backup
from firmware_bridge.errors import UsageError
from firmware_bridge.sources.listing import PINS_MARKER, PINS_PROGRAM
from firmware_bridge.sources.settings import SensorSetting, parse_sensors

_LAPTOP_PORT = re.compile(r"(?i)COM\d+|/dev/(cu|tty)\..*")
_IN_A_HOME = re.compile(r"(?:^|[\s:'\"])((?:/home|/root|/Users|~)/[^\s'\"]*)")
_GPIO_PORTS = {UART_PORT, "/dev/serial0", "/dev/ttyS0"}
_FLAGS = {  # that give a setting again
    "actions.notify": "--notify URL",
    "actions.heartbeat": "--heartbeat URL",
    "mqtt": "--mqtt URL",
}
_OWN_ADDRESSES = {EVERYWHERE, "::", "127.0.0.1", "::1", "localhost"}


@dataclass(frozen=True)
class Contents:
    """Everything but the runtime."""

    files: dict[str, bytes] = field(default_factory=dict)  # a backup and a model, by their paths
    settings: Settings = field(default_factory=dict)
    tuned: dict[str, ByLabel] = field(default_factory=dict)  # changes to the Pi's own tuning
    config_files: dict[str, bytes] = field(default_factory=dict)  # that the settings name
    adds_actions: bool = False  # the settings' actions join those that the Pi has
    buses: Buses = field(default_factory=Buses)
    model_id: str | None = None  # of the one that ends up active
    warnings: list[str] = field(default_factory=list)


def checked_contents(
    model: Path | None,
    restore: Path | None,
    without_secrets: bool,
    config: Path | None,
    sensors: Sequence[str],
    tuned: dict[str, ByLabel],
    uart: bool,
    i2c: bool,
    **texts: str | None,
) -> Contents:
    """Read and check the options of ``flash``. They override the file, and that the backup."""
    actions = _action_tables(texts.pop("notify"), texts.pop("heartbeat"), texts.pop("daily"))
    given = _settings_in(config) if config else {}
    given |= {key: text for key, text in texts.items() if text is not None}
    if sensors:
        given["sensors"] = [sensor for sensor in sensors if sensor]
    restored, lacking = _backup_settings(restore) if restore else ({}, [])
    settings = restored | given
    actions = settings.get("actions", {}) | actions
    adds_actions = bool(actions) and "actions" not in given
    if actions:
        settings["actions"] = {name: x for name, x in actions.items() if x or adds_actions}
    buses = Buses(uart, i2c, pins_of_actions(settings))
    ports = parse_sensors(settings.get("sensors", ()))
    _check_ports(ports)
    _check_network(settings)
    config_files: dict[str, bytes] = {}
    if settings.get("mqtt"):
        settings["mqtt"], config_files = _broker_for_the_pi(settings["mqtt"])
    if buses.i2c:
        config_files[PINS_MARKER.name] = b"While this file exists, the pins are searched too.\n"
    files = _files_to_put(model, restore)
    warnings = [*_port_warnings(ports, buses), *_reach_warnings(ports, settings)]
    present = {*settings, *(f"actions.{name}" for name in actions)}
    if lacking := [name for name in backup.outlets_among(lacking) if name not in present]:
        warnings.append(f"The backup lacks {', '.join(lacking)}, so alarms may reach nobody.")
        if not without_secrets:
            flags = dict.fromkeys(_FLAGS.get(name, "--config FILE") for name in lacking)
            raise UsageError(
                f"{warnings[-1]} Nothing was changed. Give {' and '.join(flags)}, or pull the old "
                "device again with --secrets. To go on without, add --without-secrets."
            )
    model_id = None
    if loaded := [Model(unpack_model(x)) for name, x in files.items() if name.endswith(".felm")]:
        model_id = loaded[-1].manifest.id
        _check_names(ports, loaded[-1].manifest)
        classes = dict.fromkeys(label for each in loaded for label in map(str, each.classes))
        tuning = AS_TRAINED.updated(settings.get("tuning", {})).updated(tuned)
        if mismatch := tuning.mismatch(classes):  # no error, as the Pi may have been taught it
            warnings.append(mismatch)
    return Contents(files, settings, tuned, config_files, adds_actions, buses, model_id, warnings)


def _action_tables(
    notify: str | None, heartbeat: str | None, daily: str | None
) -> dict[str, Settings]:
    """The actions that these options stand for. An empty URL gives an empty one, to remove it."""
    removed = [name for name, url in (("notify", notify), ("heartbeat", heartbeat)) if url == ""]
    tables = msgspec.to_builtins(actions_for(notify or None, heartbeat or None, daily))
    return {**tables, **{name: {} for name in removed}}


def _settings_in(config: Path) -> Settings:
    """The keys that a configuration file sets, also those that it sets to their defaults."""
    for action in read_config(config).actions.values():
        if action.notify:
            check_url(action.url)
    return tomllib.loads(config.read_text("utf-8-sig"))


def _backup_settings(folder: Path) -> tuple[Settings, list[str]]:
    """A backup's settings, and the names of those that it cannot give."""
    settings, lacking = backup.settings_in(folder)
    if settings:
        read_config(folder / backup.CONFIG)
    if "?" in settings.get("mqtt", ""):  # its TLS files stayed on the device
        del settings["mqtt"]
        lacking = [*lacking, "mqtt"]
    return settings, lacking


def _files_to_put(model: Path | None, restore: Path | None) -> dict[str, bytes]:
    files = {}
    if restore:
        for path in backup.files_to_restore(restore):
            data = read_model_bytes(path) if path.suffix == ".felm" else path.read_bytes()
            files[f"{BACKUP_FOLDER}/{path.relative_to(restore).as_posix()}"] = data
    return files | {MODEL_NAME: read_model_bytes(model)} if model else files


def _check_ports(sensors: Sequence[SensorSetting]) -> None:
    for sensor in sensors:
        if _LAPTOP_PORT.fullmatch(sensor.port):
            raise UsageError(
                f"{sensor.port} is a port of this computer. Give the Pi's, such as /dev/ttyUSB0 or "
                "/dev/ttyACM0, or leave out --sensor and the Pi finds it."
            )


def _check_names(sensors: Sequence[SensorSetting], manifest: Manifest) -> None:
    given = {each.name for each in sensors}
    inputs = {each.name for each in manifest.contract.sensors}
    if given - inputs and inputs - given:
        raise UsageError(
            f"The model has no sensor {min(given - inputs)!r}; it reads "
            f"{' and '.join(sorted(inputs))}. Use its names in --sensor."
        )


def _check_network(settings: Settings) -> None:
    for key in ("listen", "mqtt", "name", "group"):
        if not (value := settings.get(key)):
            continue
        if not value.isprintable():
            raise UsageError(f"--{key} holds a control character. Type it again.")
        if key == "listen":
            parse_listen(value)
        if key in ("name", "group"):
            checked_name(value, f"--{key}")


def _broker_for_the_pi(url: str) -> tuple[str, dict[str, bytes]]:
    """The broker's URL as the Pi needs it, and the TLS files that go beside its configuration."""
    broker = parse_broker(url)
    broker.client("")  # loads the TLS files, and connects to nothing
    login, _, place = url.rpartition("@")
    if broker.user and broker.password and ":" not in login.rpartition("://")[2]:
        url = f"{login}:{quote(broker.password, safe='')}@{place}"  # it came from the environment
    if not broker.tls:
        return url, {}
    places = {role: CONFIG.with_name(f"mqtt-{role}.pem") for role in broker.tls}
    query = urlencode({role: path.as_posix() for role, path in places.items()}, safe="/")
    files = {places[role].name: Path(path).read_bytes() for role, path in broker.tls.items()}
    return f"{url.partition('?')[0]}?{query}", files


def _port_warnings(sensors: Sequence[SensorSetting], buses: Buses) -> Iterator[str]:
    thermometer_pins = {pin for pins in THERMOMETER_BUSES.values() for pin in pins}
    if buses.i2c and (taken := thermometer_pins.intersection(buses.taken_pins)):
        yield f"An action holds GPIO {min(taken)}, so no thermometer can be read on that pin."
    if not buses.i2c and any(sensor.port.startswith(PINS_PROGRAM) for sensor in sensors):
        yield "The Pi's pins are off until you add --i2c or set them up."
    for port in sorted({sensor.port for sensor in sensors} & _GPIO_PORTS):
        if not buses.uart:
            yield f"{port} is the GPIO UART, which is off until you add --uart or set it up."
        elif port != UART_PORT:
            yield f"With --uart the GPIO pins are {UART_PORT}. On a Pi 5, {port} is another port."


def _reach_warnings(sensors: Sequence[SensorSetting], settings: Settings) -> Iterator[str]:
    """Warn of files and addresses that the service is unlikely to get at."""
    commands = [sensor.port for sensor in sensors]
    commands += [str(action.get("run", "")) for action in settings.get("actions", {}).values()]
    for path in dict.fromkeys(_IN_A_HOME.findall(" ".join(commands))):
        yield f"The service has its own user, and cannot enter a home folder. Move {path} to /opt."
    host, _ = parse_listen(settings.get("listen") or ":0")
    if host not in _OWN_ADDRESSES:
        yield f"The install fails unless the Pi has the address {host}. {EVERYWHERE} is safe."
