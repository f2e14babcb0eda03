from types import SimpleNamespace

import numpy as np
import pytest

from edge.engine.engine import Engine
from edge.page import address
from edge.service.feed import Feed
from edge.service.live_view import live_view
from edge.service.pictures import MAX_POINTS
from edge.service.pump import Pump
from firmware_bridge.errors import UsageError
from firmware_bridge.layout import Layout
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.wire.base import Samples


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.0.0.0:8080", ("0.0.0.0", 8080)),
        (":80", ("0.0.0.0", 80)),
        ("pi.local:1", ("pi.local", 1)),
        ("[::1]:8080", ("::1", 8080)),
    ],
)
def test_listen_addresses(text, expected):
    assert address.parse_listen(text) == expected


@pytest.mark.parametrize("text", ["8080", "pi", "pi:", "pi:65536", "http://pi:80", "a" * 999])
def test_anything_else_is_refused(text):
    with pytest.raises(UsageError, match="HOST:PORT"):
        address.parse_listen(text)


def test_a_link_names_an_address_that_a_phone_can_reach(monkeypatch):
    ips = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "eth0": "169.254.3.3", "wlan0": "10.0.0.7"}
    adapters = [
        SimpleNamespace(nice_name=name, ips=[SimpleNamespace(ip=ip, is_IPv4=True)])
        for name, ip in ips.items()
    ]
    monkeypatch.setattr(address.ifaddr, "get_adapters", lambda: adapters)
    assert address.reachable_at("0.0.0.0") == ["10.0.0.7"]
    assert address.reachable_at("::1") == ["[::1]"]


def test_a_fast_signal_is_thinned_without_losing_a_knock():
    values, engine = np.zeros((16_000, 1)), Engine(settings=[SensorSetting("accel", "port")])
    values[[7001, 9003, 9004], 0] = 9, -4, np.nan
    engine.feed([Samples(values, Layout(("ax",)), rate_hz=3200, source="port")], 0)
    [trace] = live_view(Pump(engine), Feed(), None, engine.condition()).sensors[0].traces
    assert len(trace.values) == MAX_POINTS
    assert set(trace.values) == {-4, 0, 9}
