import pytest

from tests.support.commands import Pi
from tests.support.models import model_bytes, saved_model, take
from tests.support.service import RunningService, playing


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def motor():
    """A running motor's accelerometer: the player, and the --sensor option that reaches it."""
    with playing(take("running", 30)) as stream:
        yield stream


@pytest.fixture
def service(motor, state, tmp_path):
    with RunningService(state, ["--model", saved_model(tmp_path), *motor[1]]) as service:
        yield service


@pytest.fixture
def stopped_device(state):
    Pi(state).push(model_bytes())
    return Pi(state)


@pytest.fixture
def pi(service):
    return Pi(service.state)
