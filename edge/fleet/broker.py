"""Where a broker is and how to log in to it, and a device's lasting connection to it."""

import os
import re
import socket
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edge.fleet.topics import OFFLINE, ONLINE, Topics
from edge.service.feed import supervised
from firmware_bridge.errors import DeviceUnreachableError, UsageError

PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_S = 30
LONGEST_RETRY_S = 15.0
FAREWELL_S = 2.0
_FORM = "Write mqtt://[USER:PASSWORD@]HOST[:PORT], or mqtts://... for TLS."
_CERTIFICATE_FIXES = {  # by OpenSSL's code
    9: "Check this machine's clock.",
    10: "Renew it, or check this machine's clock.",
    **dict.fromkeys((62, 64), "In the URL, use the name that the certificate was made for."),
}


@dataclass(frozen=True)
class Broker:
    """A broker's address and login."""

    host: str
    port: int
    topics: Topics
    user: str | None
    password: str | None = field(repr=False)
    tls: dict[str, str] | None  # the files ca, cert and key, where given

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def client(self, client_id: str, kind: type[Client] = Client) -> Client:
        """Make a client with the login and the TLS files loaded, not yet connected."""
        client = kind(CallbackAPIVersion.VERSION2, client_id)
        client.on_socket_open = _send_at_once
        if self.user:
            client.username_pw_set(self.user, self.password)
        if self.tls is not None:
            client.tls_set_context(_tls_context(self.tls))
        return client

    def unreachable(self, cause: OSError | None) -> DeviceUnreachableError:
        """Make the error for a connection that failed, or was closed before the login."""
        if isinstance(cause, ssl.SSLCertVerificationError):
            fix = _CERTIFICATE_FIXES.get(
                cause.verify_code, "For your own authority, add ?ca=FILE to the URL."
            )
            said = cause.verify_message.rstrip(".")
            message = f"The certificate of the broker {self} is not trusted ({said}). {fix}"
        else:
            said = str(cause.strerror or cause) if cause else "it closed the connection"
            message = f"Cannot reach the broker {self}: {said}. {self._fix_for(cause)}"
        return DeviceUnreachableError(message)

    def lost(self, how: str = "was lost") -> DeviceUnreachableError:
        """Make the error for a connection that had worked."""
        return DeviceUnreachableError(f"The connection to the broker {self} {how}.")

    def refused(self, reason: ReasonCode) -> DeviceUnreachableError:
        """Make the error for a login that the broker refused."""
        return DeviceUnreachableError(
            f"The broker {self} refused the login ({reason}). Check the user and password, as in "
            "mqtt://USER:PASSWORD@HOST."
        )

    def _fix_for(self, cause: OSError | None) -> str:
        if isinstance(cause, ConnectionRefusedError):
            return (
                "Check that it runs, on that port. A stock Mosquitto listens only on loopback, "
                f"until its configuration says 'listener {self.port}'."
            )
        if cause and not isinstance(cause, ConnectionError | ssl.SSLError | TimeoutError):
            return "Check the host's name and the network."
        if self.tls is None:
            return "Check that it runs, and that this port is for MQTT without TLS."
        return (
            "Check that it runs, that this port is for MQTT with TLS, and whether it wants a "
            "client certificate (cert= and key=)."
        )


class BrokerLink:
    """A connection that dials again when it is cut. If it vanishes, the broker says so."""

    def __init__(
        self, broker: Broker, client_id: str, availability: str, tell: Callable[[str], None]
    ) -> None:
        self.client = client = broker.client(client_id)
        self.is_up = False
        self.problem: str | None = None
        self._broker, self._availability, self._tell = broker, availability, tell
        self._login: ReasonCode | None = None
        self._stop = threading.Event()
        client.on_connect = self._on_login
        client.on_socket_register_write = lambda *_: None  # so that only the loop's thread writes
        client.will_set(availability, OFFLINE, qos=1, retain=True)

    def open(self, on_up: Callable[[], None]) -> None:
        """Start dialling. ``on_up`` is called after each login."""
        self._on_up = on_up
        self._thread = supervised("broker", self._keep_up, self._stop)

    def close(self) -> None:
        """Say ``offline``, and hang up."""
        self._stop.set()
        if self.is_up:  # otherwise the thread may be stuck dialling, and has nothing to send
            self.client.publish(self._availability, OFFLINE, retain=True)
            self.client.disconnect()
            self._thread.join(FAREWELL_S)

    def _keep_up(self) -> None:
        delay_s = 1.0
        while not self._stop.is_set():
            problem = str(self._serve())
            if problem != self.problem and not self._stop.is_set():
                self.problem = problem
                self._tell(f"{problem} Messages wait on disk meanwhile.")
            if self._login is not None and not self._login.is_failure:
                delay_s = 1.0
            self._stop.wait(delay_s)
            delay_s = min(2 * delay_s, LONGEST_RETRY_S)

    def _serve(self) -> DeviceUnreachableError:
        """Connect, handle the traffic until the connection ends, and say why it did."""
        self._login = None
        try:
            self.client.connect(self._broker.host, self._broker.port, KEEPALIVE_S)
            while not self.client.loop(1.0):
                pass
        except OSError as error:
            return self._broker.unreachable(error)
        finally:
            self.is_up = False
        if self._login is None:
            return self._broker.unreachable(None)
        return self._broker.refused(self._login) if self._login.is_failure else self._broker.lost()

    def _on_login(self, client: Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        self._login = reason
        if reason.is_failure:
            return
        if self.problem:
            self._tell(f"Connected to the broker {self._broker}.")
        self.is_up, self.problem = True, None
        client.publish(self._availability, ONLINE, retain=True)
        self._on_up()


def parse_broker(url: str) -> Broker:
    """Read a broker's URL. No message repeats the URL, which may hold a password."""
    try:
        parts = urlsplit(url.strip() if "://" in url else f"mqtt://{url.strip()}")
        port, host = parts.port, (parts.hostname or "").encode("idna").decode()
    except ValueError:
        raise _malformed() from None
    prefix = parts.path.strip("/")
    if parts.scheme not in PORTS or not host or port == 0 or parts.fragment or "@" in parts.query:
        raise _malformed()
    if not re.fullmatch(r"[\w./-]{0,100}", prefix):
        raise _malformed()
    files = dict(parse_qsl(parts.query, keep_blank_values=True))
    if files.keys() - ({"ca", "cert", "key"} if parts.scheme == "mqtts" else set()):
        raise UsageError("A broker's URL takes only ca=, cert= and key=, and only with mqtts://.")
    return Broker(
        host,
        port or PORTS[parts.scheme],
        Topics(prefix) if prefix else Topics(),
        user=unquote(parts.username or "") or None,
        password=unquote(parts.password or "") or os.environ.get("FIELDELM_MQTT_PASSWORD"),
        tls=files if parts.scheme == "mqtts" else None,
    )


def _malformed() -> UsageError:
    return UsageError(
        f"That is no broker's URL. {_FORM} In a password, write / as %2F, ? as %3F and # as %23."
    )


def _send_at_once(_: Any, __: Any, connection: Any) -> None:
    """Turn off Nagle's rule, under which each piece would wait for a delayed acknowledgement."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _tls_context(files: dict[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=files.get("ca"))
        if "cert" in files:
            context.load_cert_chain(files["cert"], files.get("key"), password="")
    except OSError as error:
        raise UsageError(
            f"Cannot load {' or '.join(files.values())}: {error.strerror}. Give PEM files, and a "
            "key with no passphrase."
        ) from error
    # Python 3.13 turns this on, and then refuses an authority made by Mosquitto's own recipe.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
