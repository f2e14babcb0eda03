"""Reaches a live page, as a program or as a browser."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from fieldelm import connect
from tests.support.cli import FIELDELM, wait_for
from tests.support.needs import need_program
from tests.support.sshd import sshd

LISTEN = ["--listen", "127.0.0.1:0"]
COLOURS_DRAWN = """canvas => new Set(new Uint32Array(
    canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer)).size"""


def tap(page, name):
    page.get_by_role("button", name=name).first.click()


def choose(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name).click()


def lessons_of(rig):
    return connect(rig.service.state).lessons()


def stream_on(rig, seconds):
    """Until the page itself has seen that much more than has been played so far."""
    goal = rig.player.samples["accel"] / 100 + seconds
    wait_for(lambda: (Api(link_of(rig.service)).get("live")["time"] or 0) > goal, "the stream")
    for _ in range(2):
        rig.page.wait_for_event("response", lambda response: response.url.endswith("live"))


def link_of(service):
    def link():
        assert service.process.poll() is None, service.stderr
        return re.search(r"http://\S+(?=\n)", service.stderr)

    return wait_for(link, "the link")[0]


class Api:
    def __init__(self, link):
        self.link, parts = link, urlsplit(link)
        self.port, self.token = parts.port, parts.query.removeprefix("token=")

    def send(self, method, path, body=None, headers=None):
        """Without ``headers``, it sends the token."""
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, json.dumps(body) if type(body) is dict else body, headers)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def get(self, route, status=200):
        return self._json(self.send("GET", f"/api/{route}"), status)

    def post(self, route, body=None, status=200):
        return self._json(self.send("POST", f"/api/{route}", body), status)

    def _json(self, response, status):
        assert response.status == status, response.body
        return json.loads(response.body)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = need_program("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@contextmanager
def started(*arguments, **options):
    """A command that prints a link and then serves until Ctrl-C."""
    command = [*FIELDELM, *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process, Api(json.loads(process.stdout.readline())["url"])
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


@contextmanager
def opened_through_ssh(folder, state):
    with sshd(folder / "ssh") as pi:
        words, environment = (
            ("open", "--device", pi.host),
            os.environ | {"FIELDELM_SSH": pi.command},
        )
        with started(*words, "--state", state, env=environment) as (_, api):
            yield api.link
