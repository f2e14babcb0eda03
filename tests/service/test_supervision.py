import errno
import logging
import signal
import socket
import threading
import time

import pytest

from edge import client
from edge.device.folder import locked
from edge.protocol.base import Router
from edge.protocol.live import Links, PageLinks, Status
from edge.service import control
from edge.service.feed import supervised
from firmware_bridge.errors import DeviceUnreachableError
from tests.support.cli import fieldelm_json, wait_for
from tests.support.models import take
from tests.support.service import RunningService, playing


def test_a_thread_that_fails_is_logged_and_runs_again(caplog):
    tries = iter([0, 0, 1])
    with caplog.at_level(logging.ERROR):
        supervised("divider", lambda: 1 / next(tries), threading.Event()).join(30)
    assert next(tries, None) is None
    assert caplog.text.count("The divider thread failed") == caplog.text.count("ZeroDivision") == 2


def test_the_control_socket_outlives_failed_accepts(tmp_path, monkeypatch, caplog):
    accept, failures = socket.socket.accept, [OSError(errno.EMFILE, "Too many open files")] * 3

    def failing(server):
        if failures:
            raise failures.pop()
        return accept(server)

    monkeypatch.setattr(socket.socket, "accept", failing)
    monkeypatch.setattr(control, "ANSWER_WAIT_S", 30)
    router = Router()
    router.add(PageLinks, lambda _: Links(["here"]))
    with control.serving(tmp_path, router):
        assert list(control.ask(control.connect(tmp_path), PageLinks())) == [Links(["here"])]
    assert "Too many open files" in caplog.text


def test_with_no_unix_sockets_a_command_says_so_at_once(stopped_device, state, monkeypatch):
    monkeypatch.delattr(socket, "AF_UNIX")
    monkeypatch.setattr(client, "BUSY_WAIT_S", 30)
    assert stopped_device.call(Status()).model
    with locked(state, 1), pytest.raises(DeviceUnreachableError, match="on Windows"):
        stopped_device.call(Status())


@pytest.mark.slow
def test_a_service_that_was_paused_tells_of_an_outage(state, stopped_device):
    with (
        playing(take("running", 30), speed=1) as (_, sensors),
        RunningService(state, sensors) as service,
    ):
        service.next_windows(2)
        service.process.send_signal(signal.SIGSTOP)
        time.sleep(11)
        service.process.send_signal(signal.SIGCONT)
        wait_for(lambda: [x for x in service.lines if x.get("cause") == "paused"][1:], "the outage")
    entries = fieldelm_json("history", "--type", "outage", "--state", state)["entries"]
    assert any(x["sensor"] == "service" and 11 <= x["seconds"] < 30 for x in entries)
