#!/usr/bin/python3
"""Starts and stops a Type=notify unit as systemd would, where systemd itself cannot run."""

import configparser
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

UNITS = Path("/etc/systemd/system")
PID = Path("/run/unit.pid")
NOTIFY = Path("/run/notify")
DEADLINE_S = 90  # as systemd has


def start(unit):
    parser = configparser.ConfigParser(interpolation=None, strict=False)  # keys may repeat
    parser.read(UNITS / unit)
    service = parser["Service"]
    NOTIFY.unlink(missing_ok=True)
    notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    notify.bind(str(NOTIFY))
    notify.settimeout(0.1)
    NOTIFY.chmod(0o777)
    environment = dict(pair.split("=") for pair in service["Environment"].split())
    groups = service["SupplementaryGroups"].split()
    account = {"user": service["User"], "group": service["Group"], "extra_groups": groups}
    Path(service["WorkingDirectory"]).mkdir(exist_ok=True)
    with Path("/run/unit.log").open("w") as log:
        process = subprocess.Popen(
            service["ExecStart"].split(),
            env=environment | {"NOTIFY_SOCKET": str(NOTIFY)},
            **account,
            cwd=service["WorkingDirectory"],
            umask=int(service["UMask"], 8),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    deadline = time.monotonic() + DEADLINE_S
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(TimeoutError):
            if b"READY=1" in notify.recv(4096):
                PID.write_text(str(process.pid))
                subprocess.run(service["ExecStartPost"].split(), check=True, timeout=9, **account)
                return
    sys.exit(Path("/run/unit.log").read_text() or 1)


def stop(unit):
    if PID.exists():
        pid = int(PID.read_text())
        os.kill(pid, signal.SIGTERM)
        deadline = time.monotonic() + DEADLINE_S
        while Path(f"/proc/{pid}/exe").exists():
            if time.monotonic() > deadline:
                sys.exit("The service did not stop on SIGTERM.")
            time.sleep(0.05)
        PID.unlink()


def disable(unit):
    stop(unit)
    (UNITS / "multi-user.target.wants" / unit).unlink()


if sys.argv[1] != "daemon-reload":
    {"start": start, "stop": stop, "disable": disable}[sys.argv[1]](sys.argv[-1])
