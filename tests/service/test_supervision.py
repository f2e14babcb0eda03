import errno
import logging
import socket
import threading

import pytest

from edge import client
from edge.device.folder import locked
from edge.service import control
from edge.service.protocol import Status, last
from edge.service.threads import supervised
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
    with control.serving(tmp_path, lambda _: iter([{"running": True}])):
        assert last(control.ask(control.connect(tmp_path), Status())) == {"running": True}
    assert "Too many open files" in caplog.text


def test_with_no_unix_sockets_a_command_says_so_at_once(stopped_device, state, monkeypatch):
    monkeypatch.delattr(socket, "AF_UNIX")
    monkeypatch.setattr(client, "BUSY_WAIT_S", 30)
    assert last(stopped_device.ask(Status()))["model"]
    with locked(state, 1), pytest.raises(DeviceUnreachableError, match="on Windows"):
        last(stopped_device.ask(Status()))
