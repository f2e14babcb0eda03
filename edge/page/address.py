"""Where the page listens, and the addresses at which a browser finds it."""

import ipaddress
import re
import socket

import ifaddr

from firmware_bridge.errors import FieldelmError, UsageError

EVERYWHERE = "0.0.0.0"
_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:]+)\]|((?>(?:[A-Za-z0-9-]{1,63}\.?)*))):([0-9]{1,5})")
_VIRTUAL_ADAPTERS = ("docker", "br-", "veth", "virbr", "vEthernet")


def parse_listen(text: str) -> tuple[str, int]:
    """Give the host and the port that --listen names."""
    match = _ADDRESS.fullmatch(text.strip())
    if not match or int(match[3]) > 65535:
        raise UsageError(
            f"--listen {text[:80]!r} is not HOST:PORT. Give {EVERYWHERE}:8080 for the whole "
            "network, or 127.0.0.1:8080 for this machine only."
        )
    return match[1] or match[2] or EVERYWHERE, int(match[3])


def bind(text: str) -> socket.socket:
    """Open the socket that --listen names, or say why that cannot be done."""
    host, port = parse_listen(text)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise FieldelmError(
            f"Cannot listen on {text}: {cause}. Give --listen a free port above 1023, and "
            f"{EVERYWHERE} or an address of this machine."
        ) from error


def reachable_at(host: str) -> list[str]:
    """The hosts to put in a link to a socket bound to ``host``, the likeliest first."""
    if not ipaddress.ip_address(host).is_unspecified:
        return [f"[{host}]" if ":" in host else host]
    adapters = [x for x in ifaddr.get_adapters() if not x.nice_name.startswith(_VIRTUAL_ADAPTERS)]
    found = [ipaddress.IPv4Address(x.ip) for each in adapters for x in each.ips if x.is_IPv4]
    return [str(ip) for ip in found if not (ip.is_loopback or ip.is_link_local)] or ["127.0.0.1"]
