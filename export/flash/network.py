"""The page's and the broker's settings, checked here and respelt for the Pi."""

from pathlib import Path
from urllib.parse import quote, urlencode

from edge.fleet.broker import Broker, parse_broker
from edge.fleet.topics import checked_name
from edge.page.address import parse_listen
from export.flash.installer.layout import CONFIG
from firmware_bridge.errors import UsageError


def network_settings(given: dict[str, str]) -> tuple[dict[str, str], dict[str, bytes]]:
    """The configuration's keys, and the files that go beside it. An empty value removes a key."""
    for key, value in given.items():
        if not value.isprintable():
            raise UsageError(f"--{key} holds a control character. Type it again.")
        if value and key == "listen":
            parse_listen(value)
        if value and key in ("name", "group"):
            checked_name(value, f"--{key}")
    if not (url := given.get("mqtt")):
        return given, {}
    broker = parse_broker(url)
    broker.client("")  # loads the TLS files, and connects to nothing
    paths = broker.tls or {}
    files = {_file_name(role): Path(path).read_bytes() for role, path in paths.items()}
    return given | {"mqtt": _with_pi_paths(_with_password(url, broker), broker)}, files


def _with_password(url: str, broker: Broker) -> str:
    """The password may have come from this computer's environment."""
    login, _, place = url.rpartition("@")
    if not (broker.user and broker.password) or ":" in login.rpartition("://")[2]:
        return url
    return f"{login}:{quote(broker.password, safe='')}@{place}"


def _with_pi_paths(url: str, broker: Broker) -> str:
    paths = {role: CONFIG.with_name(_file_name(role)).as_posix() for role in broker.tls or {}}
    return f"{url.partition('?')[0]}?{urlencode(paths, safe='/')}" if paths else url


def _file_name(role: str) -> str:
    return f"mqtt-{role}.pem"
