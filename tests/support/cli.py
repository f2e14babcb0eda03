"""Runs the command line as a user would, in a process of its own."""

import json
import subprocess
import sys
import time

FIELDELM = [sys.executable, "-m", "fieldelm"]


def fieldelm(*arguments, exit_code=0, timeout=240, program=FIELDELM, **options):
    command = [*program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == exit_code, done.stdout + done.stderr
    return done


def fieldelm_json(*arguments, **options):
    return json.loads(fieldelm(*arguments, "--json", **options).stdout)


def fieldelm_lines(*arguments, **options):
    output = fieldelm(*arguments, "--json", **options).stdout
    return [json.loads(line) for line in output.splitlines()]


def wait_for(condition, what, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.03)
    return result
