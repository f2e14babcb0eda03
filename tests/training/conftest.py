import json
import re

import pytest

from tests.support import commands
from tests.support.tones import saved, takes


@pytest.fixture
def run():
    return commands.run


@pytest.fixture
def run_json(run):
    return lambda *arguments: json.loads(run(*arguments, "--json").stdout)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Three classes by three people. Shared, so never changed."""
    return saved(tmp_path_factory.mktemp("data"), takes())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.felm"


@pytest.fixture
def refused(run, tmp_path, out):
    """Runs a command that must fail, beside an older model that must stay as it is."""
    out.write_text("an older model")

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def refused(cause, exit_code, *arguments):
        before, done = files(), run(*arguments, exit_code=exit_code)
        assert re.fullmatch(f"Error: .*({cause}).*", done.stderr.splitlines()[-1]), done.stderr
        assert not done.stdout
        assert files() == before

    return refused
