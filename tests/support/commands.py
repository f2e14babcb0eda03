"""Runs commands in the test's own process, for tests that would otherwise start hundreds."""

import io
import json
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from fieldelm.cli import program
from tests.support.models import saved_take


def command(name, *arguments):
    """What the command prints with ``--json``. A failure raises its FieldelmError."""
    with redirect_stdout(io.StringIO()) as printed:
        assert not program([name, "--json", *map(str, arguments)], standalone_mode=False)
    return json.loads(printed.getvalue())


def teach(state, label, kind, seconds=4.0, seed=500):
    """Teach a take of the simulated motor, as a new class if need be."""
    with tempfile.TemporaryDirectory() as folder:
        recording = saved_take(Path(folder), kind, seconds, seed)
        return command("teach", "--new", "--recording", recording, "--state", state, "--", label)
