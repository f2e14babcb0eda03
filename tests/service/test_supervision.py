import errno
import logging
import signal
import socket
import threading
import time

import pytest
from filelock import FileLock

from edge.service.feed import supervised
from fieldelm import FieldelmError
from tests.support.cli import fieldelm_json, wait_for
from tests.support.holding import holding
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
    with holding(tmp_path) as pi:
        assert pi.labels() == []
    assert "Too many open files" in caplog.text


def test_with_no_unix_sockets_a_command_says_so_at_once(stopped_device, state, monkeypatch):
    monkeypatch.delattr(socket, "AF_UNIX")
    assert stopped_device("status")["model"]
    with FileLock(state / "lock"), pytest.raises(FieldelmError, match="on Windows"):
        stopped_device("status")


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
