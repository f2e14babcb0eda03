import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from edge.page.api import MAX_CHANGES_AT_ONCE
from tests.support.cli import fieldelm, fieldelm_json, wait_for
from tests.support.models import saved_model, take
from tests.support.page import LISTEN, Api, link_of
from tests.support.service import RunningService, playing

READING = [("GET", path) for path in ("/", "/api/status", "/api/live", "/api/lessons")]
CHANGING = [("POST", f"/api/{route}") for route in ("teach", "undo", "rollback")]
SIGNALS = take("running", 10)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    with (
        playing(SIGNALS, speed=4) as (_, sensors),
        RunningService(folder / "s", [*sensors, *LISTEN, "--model", saved_model(folder)]) as it,
    ):
        wait_for(lambda: it.windows and it.windows[-1]["time"] > 6, "six seconds of stream")
        yield it


@pytest.fixture
def api(service):
    return Api(link_of(service))


@pytest.mark.parametrize(("method", "path"), READING + CHANGING)
def test_every_route_needs_the_token(api, method, path):
    for wrong in ("", "x", api.token[:-1], api.token + "0", "é"):
        assert api.send(method, path, headers={"Authorization": f"Bearer {wrong}"}).status == 401
    for query in ("", "?token=", "?token=%ff"):
        assert api.send(method, path + query, headers={}).status == 401
    assert api.send(method, f"{path}?token={api.token}", headers={}).status != 401


@pytest.mark.parametrize("origin", ["http://other.example", "http://127.0.0.1:1", "null"])
def test_another_site_is_refused_even_with_the_token(api, origin):
    headers = {"Authorization": f"Bearer {api.token}", "Origin": origin}
    response = api.send("POST", "/api/teach", {"label": "running"}, headers)
    assert response.status == 403
    assert response.getheader("Access-Control-Allow-Origin") is None
    assert api.get("lessons")["lessons"] == []


def test_the_page_sets_no_cookie_and_loads_only_from_the_device(api):
    response = api.send("GET", "/")
    assert response.getheader("Set-Cookie") is None
    assert "default-src 'self'" in response.getheader("Content-Security-Policy")
    assert api.send("GET", "/static/../api.py", headers={}).status == 404


def test_a_change_cannot_be_made_by_following_a_link(api):
    assert "not allowed" in api.get("rollback", status=405)["error"]


def test_status_is_what_the_command_prints(api, service):
    served, printed = api.get("status"), fieldelm_json("status", "--state", service.state)
    assert served.keys() == printed.keys()
    assert served["model"] == printed["model"]


def test_live_traces_are_the_samples_that_were_played(api):
    [sensor] = api.get("live")["sensors"]
    shown = np.array([trace["values"] for trace in sensor["traces"]]).T
    rows = np.round(np.array(sensor["times"]) * 100).astype(int) % len(SIGNALS["accel"])
    assert len(shown) in (500, 501)
    np.testing.assert_allclose(shown, SIGNALS["accel"].values[rows], atol=1e-4)


@pytest.mark.parametrize("source", [{"last": 2}, {"next": 2}, {"span": [1, 3]}])
def test_teach_and_undo(api, source):
    taught = api.post("teach", {"label": "<b>naïve</b>", "new": True} | source)
    assert taught["seconds"] == pytest.approx(2, abs=0.02)
    assert [lesson["label"] for lesson in api.get("lessons")["lessons"]] == ["<b>naïve</b>"]
    assert api.post("undo", {"id": taught["id"][:8]})["lessons"] == []


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "not the JSON"),
        (b'{"label": "\xff"}', 400, "not the JSON"),
        (b"[" * 10_000, 400, "not the JSON"),
        ({"label": 5}, 400, "label"),
        ({"label": "idle", "seconds": 2}, 400, "seconds"),
        ({"label": "idle", "last": -1}, 400, "last"),
        ({"label": "idle", "next": 1e9}, 400, "next"),
        ({"label": "idle", "last": 1, "next": 1}, 400, "only one"),
        ({"label": "idle", "span": [3, 1]}, 400, "span"),
        ({"label": "idle", "span": [-9, -5]}, 409, "gone"),
        ({"label": "runing"}, 409, "Did you mean"),
        ({"label": "a\nb", "new": True}, 409, "cannot be a label"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_lesson_is_explained(api, body, status, words):
    assert words in api.post("teach", body, status)["error"]
    assert api.get("status")["lessons"] == 0


def test_a_large_body_is_refused_before_it_is_sent(api):
    assert api.send("POST", "/api/teach", headers={"Content-Length": "100000"}).status == 413


def test_slow_clients_hold_up_neither_the_stream_nor_other_clients(api, service):
    ask = f"GET /api/live?token={api.token} HTTP/1.1\r\nHost: pi\r\n\r\n".encode()
    with ExitStack() as stack:
        for number in range(20):  # half never finish asking, and half never read
            client = stack.enter_context(socket.create_connection(("127.0.0.1", api.port)))
            client.sendall(ask[:20] if number % 2 else ask * 20)
        times = [window["time"] for window in service.next_windows(8)]
        assert api.get("status")["running"]
    assert np.ptp(np.diff(times)) < 1e-4


def test_long_lessons_leave_room_for_watching(api):
    with ThreadPoolExecutor(MAX_CHANGES_AT_ONCE) as pool:
        body = {"label": "running", "next": 12}
        lessons = [pool.submit(teach_when_free, api, body) for _ in range(MAX_CHANGES_AT_ONCE)]
        wait_for(lambda: api.send("POST", "/api/rollback").status == 429, "a refusal")
        assert api.get("live")["latest"]
    for lesson in lessons:
        api.post("undo", {"id": json.loads(lesson.result().body)["id"]})


def teach_when_free(api, body):
    def attempt():
        response = api.send("POST", "/api/teach", body)
        return response.status != 429 and response

    return wait_for(attempt, "a free seat")


def test_a_busy_port_is_named(api, tmp_path):
    done = fieldelm("run", "--state", tmp_path, "--listen", f"127.0.0.1:{api.port}", exit_code=1)
    assert f"Cannot listen on 127.0.0.1:{api.port}: Address already in use." in done.stderr


def test_the_link_outlives_a_restart_until_it_is_renewed(tmp_path):
    with RunningService(tmp_path, [*LISTEN, "--wait"]) as service:
        first = Api(link_of(service))
        wait_for(lambda: "█" in service.stderr, "the QR code")
    with RunningService(tmp_path, [*LISTEN, "--wait"]) as service:
        second = Api(link_of(service))
        assert second.token == first.token
        assert second.get("live")["sensors"] == []
        renewed = Api(fieldelm_json("open", "--new-link", "--state", tmp_path)["url"])
        second.get("status", status=401)
        assert renewed.get("status")["model"] is None


def test_without_listen_and_mqtt_neither_is_imported(tmp_path):
    program = [sys.executable, "-X", "importtime", "-m", "fieldelm"]
    with RunningService(tmp_path, ["--wait"], program) as service:
        assert "--listen" in fieldelm("open", "--link", "--state", tmp_path, exit_code=1).stderr
    imported = {line.rpartition("|")[2].strip() for line in service.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"flask", "waitress", "segno", "paho", "cryptography"}
