import pytest

from tests.support.receivers import MailServer, WebServer


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def smtp():
    with MailServer() as server:
        yield server
