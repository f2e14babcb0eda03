import pytest

from tests.support.uno import build_emulator


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    return build_emulator(tmp_path_factory.mktemp("emulator"))
