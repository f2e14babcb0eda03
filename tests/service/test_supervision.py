import errno
import logging
import socket
import threading

import pytest

from edge import client
from edge.device.folder import locked
from edge.protocol.base import Router
from edge.protocol.live import Links, PageLinks, Status
from edge.service import control
from edge.service.feed import supervised
from firmware_bridge.errors import DeviceUnreachableError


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
