import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

import click

from edge.files import write_atomically
from edge.protocol.base import Target
from edge.protocol.delivery import Doctor, Finding
from fieldelm.options import (
    FILE,
    device_options,
    sensor_option,
)
from fieldelm.output import counted, notice, print_json, say, warn
from firmware_bridge.errors import FieldelmError

CAPTURE_S = 10


@click.command("doctor")
@sensor_option
@click.option(
    "--capture",
    type=FILE,
    help="Save the ports' raw bytes in this new file, for a bug report. 'simulate' replays it.",
)
@click.option(
    "--seconds",
    type=click.IntRange(1, 300),
    metavar="N",
    help=f"Listen for at least this long. With --capture, the default is {CAPTURE_S}.",
)
@device_options
def doctor(
    target: Target, sensors: Sequence[str], capture: Path | None, seconds: int | None
) -> int:
    """Check the system, the ports and each sensor, and name the fixes.

    It exits with 1 if a check fails.
    """
    if capture and (capture.exists() or not capture.parent.is_dir()):
        raise FieldelmError(
            f"Cannot capture to {capture}. Name a new file in a folder that exists."
        )
    notice("Checking, which can take half a minute...")
    at_least_s = seconds or (CAPTURE_S if capture else 0)
    reply = target.call(Doctor(tuple(sensors), capture is not None, at_least_s))
    failures = sum(finding.status == "failed" for finding in reply.findings)
    print_json({"ok": not failures, "findings": reply.findings})
    _describe(reply.findings, failures)
    if capture and reply.capture is not None:
        write_atomically(capture, reply.capture)
        notice(f"Saved the raw bytes in {capture}.")
    elif capture:
        warn("There was no port to capture from.")
    return 1 if failures else 0


def _describe(findings: list[Finding], failures: int) -> None:
    check_width = max(len(finding.check) for finding in findings)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    for finding in findings:
        status = "FAILED" if finding.status == "failed" else finding.status
        head = f"{status:<8} {finding.check:<{check_width}}  "
        indent = " " * len(head)
        wrapper = textwrap.TextWrapper(
            width, head, indent, break_long_words=False, break_on_hyphens=False
        )
        say(wrapper.fill(finding.message))
        for line in finding.commands:  # never wrapped, so that it can be pasted
            say(f"{indent}  {line}")
    say(f"\n{counted(failures, 'check')} failed." if failures else "\nNo check failed.")
