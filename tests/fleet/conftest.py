import pytest

from tests.support.mosquitto import Mosquitto, watching


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as started:
        yield started


@pytest.fixture
def watcher(broker):
    with watching(broker) as started:
        yield started
