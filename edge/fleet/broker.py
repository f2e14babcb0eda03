"""Where a broker is and how to log in to it, from its URL."""

import os
import re
import ssl
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edge.fleet.topics import Topics
from firmware_bridge.errors import DeviceUnreachableError, UsageError

PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_S = 30
_FORM = "Write mqtt://[USER:PASSWORD@]HOST[:PORT], or mqtts://... for TLS."


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    topics: Topics
    user: str | None
    password: str | None = field(repr=False)
    tls: dict[str, str] | None  # the files ca, cert and key, where given

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def client(self, client_id: str) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, client_id)
        if self.user:
            client.username_pw_set(self.user, self.password)
        if self.tls is not None:
            client.tls_set_context(_tls_context(self.tls))
        return client

    def unreachable(self, cause: BaseException | None) -> DeviceUnreachableError:
        """The error for a connection that failed with ``cause``, or was simply closed."""
        if isinstance(cause, ssl.SSLCertVerificationError):
            return DeviceUnreachableError(
                f"The certificate of the broker {self} is not trusted "
                f"({cause.verify_message.rstrip('.')}). Check the host name and this machine's "
                "clock; for your own authority, add ?ca=FILE to the URL."
            )
        said = getattr(cause, "strerror", None) or cause or "it closed the connection"
        return DeviceUnreachableError(
            f"Cannot reach the broker {self}: {said}. Check that it runs, and that this port is "
            f"for MQTT {'without' if self.tls is None else 'with'} TLS."
        )

    def refused(self, reason: ReasonCode) -> DeviceUnreachableError:
        return DeviceUnreachableError(
            f"The broker {self} refused the login ({reason}). Check the user and password, as in "
            "mqtt://USER:PASSWORD@HOST."
        )


def parse_broker(url: str) -> Broker:
    """No message repeats the URL, which may hold a password."""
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
    return context
