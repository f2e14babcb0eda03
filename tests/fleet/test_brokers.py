"""URLs, passwords and TLS."""

import socket
import ssl
import subprocess
from urllib.parse import quote

import pytest

from edge.fleet.broker import parse_broker
from edge.fleet.topics import checked_name
from fieldelm import FieldelmError
from tests.support.cli import fieldelm, wait_for
from tests.support.commands import command
from tests.support.mosquitto import Mosquitto
from tests.support.needs import need_program
from tests.support.service import RunningService

PASSWORD = "s3cret/#@?"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    cert, key, users = folder / "cert.pem", folder / "key.pem", folder / "users"
    options = "-x509 -nodes -newkey ed25519 -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    for words in (
        [need_program("openssl", "openssl"), "req", *options.split(), "-out", cert, "-keyout", key],
        [need_program("mosquitto_passwd", "mosquitto"), "-c", "-b", users, "pi", PASSWORD],
    ):
        subprocess.run(words, check=True, capture_output=True, timeout=120)
    with Mosquitto(folder, f"certfile {cert}\nkeyfile {key}\npassword_file {users}") as broker:
        broker.ca = cert
        yield broker


def url(broker, password=PASSWORD, scheme="mqtts", ca=True):
    query = f"?ca={broker.ca}" if ca else ""
    return f"{scheme}://pi:{quote(password, safe='')}@127.0.0.1:{broker.port}/site/a{query}"


def devices_at(address):
    return command("status", "--fleet", address)["devices"]


def test_a_device_joins_with_tls_and_a_password(guarded, tmp_path, monkeypatch):
    with RunningService(tmp_path, ["--mqtt", url(guarded), "--name", "pump", "--wait"]) as service:
        monkeypatch.setenv("FIELDELM_MQTT_PASSWORD", PASSWORD)
        [entry] = wait_for(lambda: devices_at(url(guarded, password="")), "the device")
        status = fieldelm("status", "--state", tmp_path).stdout
    assert (entry["name"], entry["online"]) == ("pump", True)
    assert f"127.0.0.1:{guarded.port}, connected, as pump" in status
    assert "s3cret" not in status + service.stderr


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"password": "wr0ng"}, "refused the login"),
        ({"ca": False}, "is not trusted"),
        ({"scheme": "mqtt", "ca": False}, "MQTT without TLS"),
    ],
)
def test_host_and_device_name_the_mistake(guarded, tmp_path, mistake, words):
    with pytest.raises(FieldelmError, match=words):
        devices_at(url(guarded, **mistake))
    with RunningService(tmp_path, ["--mqtt", url(guarded, **mistake), "--wait"]) as service:
        wait_for(lambda: words in service.stderr, "the warning")
        assert service.status()["running"]
    assert "wr0ng" not in service.stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("broker.local", ("broker.local", 1883, None, None)),
        ("MQTT://Broker:99/", ("broker", 99, None, None)),
        ("mqtts://me%40home:p@ss@[::1]", ("::1", 8883, "me@home", "p@ss")),
    ],
)
def test_urls(text, expected):
    broker = parse_broker(text)
    assert (broker.host, broker.port, broker.user, broker.password) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "mqtt://", "http://host", "mqtt://host:port", "mqtt://host/+", "mqtt://a..b"),
        *(f"mqtt://me:{head}{mark}s3cret@host" for mark in "/#?" for head in ("12", "s3cret")),
        "mqtt://host?ca=file",
        "mqtts://host?verify=no",
    ],
)
def test_a_bad_url_is_refused_without_showing_the_password(text):
    with pytest.raises(FieldelmError) as caught:
        parse_broker(text)
    assert "s3cret" not in str(caught.value)


def test_a_missing_authority_file_is_named(tmp_path):
    with pytest.raises(FieldelmError, match=r"none\.pem"):
        parse_broker(f"mqtts://host?ca={tmp_path}/none.pem").client("id")


@pytest.mark.parametrize("name", ["", "a/b", "#", "+", "a b", "pump\n", "x" * 65])
def test_a_name_cannot_reshape_a_topic(name):
    with pytest.raises(FieldelmError, match="cannot be part of a topic"):
        checked_name(name, "--name")


def test_an_authority_by_mosquittos_recipe_is_trusted_under_python_3_13s_rules(
    tmp_path, monkeypatch
):
    (tmp_path / "names").write_text("subjectAltName=IP:127.0.0.1")
    for words in (
        "req -x509 -nodes -newkey rsa:2048 -subj /CN=ca -keyout ca.key -out ca.crt",
        "req -nodes -newkey rsa:2048 -subj /CN=broker -keyout key -out request",
        "x509 -req -in request -CA ca.crt -CAkey ca.key -CAcreateserial -extfile names -out crt",
    ):
        openssl = [need_program("openssl", "openssl"), *words.split()]
        subprocess.run(openssl, cwd=tmp_path, check=True, capture_output=True, timeout=120)
    lenient = ssl.create_default_context

    def strict(**options):
        context = lenient(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    settings = f"allow_anonymous true\ncertfile {tmp_path}/crt\nkeyfile {tmp_path}/key"
    with Mosquitto(tmp_path, settings) as broker:
        with (
            socket.create_connection(("127.0.0.1", broker.port), 30) as plain,
            pytest.raises(ssl.SSLError),
        ):
            strict(cafile=tmp_path / "ca.crt").wrap_socket(plain, server_hostname="127.0.0.1")
        assert devices_at(f"mqtts://127.0.0.1:{broker.port}?ca={tmp_path}/ca.crt") == []
