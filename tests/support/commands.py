"""Runs commands in the test's own process, for tests that would otherwise start hundreds."""

import io
import json
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from edge.recordings import Recording, write_recording
from fieldelm.cli import main, program
from tests.support.models import take


def run(*arguments, exit_code=0):
    """All that the command prints, as a finished process gives it."""
    with (
        patch.object(sys, "argv", ["fieldelm", *map(str, arguments)]),
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
        pytest.raises(SystemExit) as ended,
    ):
        main()
    done = subprocess.CompletedProcess(arguments, ended.value.code)
    done.stdout, done.stderr = stdout.getvalue(), stderr.getvalue()
    assert done.returncode == exit_code, done.stdout + done.stderr
    return done


def command(name, *arguments, exit_code=0):
    """What the command prints with ``--json``. A failure raises its FieldelmError."""
    with redirect_stdout(io.StringIO()) as printed:
        code = program([name, "--json", *map(str, arguments)], standalone_mode=False)
    assert (code or 0) == exit_code, printed.getvalue()
    return json.loads(printed.getvalue())


class Pi:
    """A device as its owner uses it. Call it with a command's words."""

    def __init__(self, state):
        self.state = state

    def __call__(self, name, *arguments, **options):
        return command(name, "--state", self.state, *arguments, **options)

    def push(self, model, *options):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.felm")).write_bytes(model)
            return self("push", path, *options)

    def teach(self, label, signals, seconds=4.0, seed=500):
        """Teach signals, or a condition of the simulated motor, as a new class if need be."""
        signals = take(signals, seconds, seed) if isinstance(signals, str) else signals
        with tempfile.TemporaryDirectory() as folder:
            path = write_recording(Path(folder), Recording(signals, "take", "take", "field"))[0]
            return self("teach", "--new", "--recording", path, "--", label)

    def labels(self):
        return [lesson["label"] for lesson in self("lessons")["lessons"]]
