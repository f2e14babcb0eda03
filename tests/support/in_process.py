"""The command line in the test's own process, as starting Python again can take seconds."""

import io
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

import pytest

from fieldelm.cli import main


def run(*arguments, exit_code=0):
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
