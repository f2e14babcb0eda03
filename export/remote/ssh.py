"""Reaches a device through the user's own OpenSSH client and its configuration."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from edge.client import RELAY_GREETING
from edge.protocol.base import R, Request, Target, Working
from edge.protocol.frames import Asked, receive_answers, replies_in, send_request
from firmware_bridge.errors import DeviceUnreachableError, UsageError

SSH_FAILED, NOT_FOUND = 255, 127
_HOST = re.compile(r"(ssh://)?([^\s@-][^\s]*@)?[\w\[][\w.:%\[\]-]*")
_DEADLINES = ("-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=10")


def ssh_command(host: str, remote: str) -> list[str]:
    """The arguments that run a shell command there. FIELDELM_SSH replaces the word ``ssh``."""
    if not _HOST.fullmatch(host):
        raise UsageError(f"{host!r} is no host. Write [USER@]HOST, as in pi@raspberrypi.local.")
    client = shlex.split(os.environ.get("FIELDELM_SSH") or "ssh")
    if not (client and shutil.which(client[0])):
        raise DeviceUnreachableError("There is no 'ssh' program here. Install the OpenSSH client.")
    return [*client, "-T", *_DEADLINES, "--", host, remote]


def unreachable(host: str, said: str) -> DeviceUnreachableError:
    """The error for ssh's own failure, given what it printed."""
    cause = said.strip().rpartition("\n")[2].rstrip(".") or "the connection was cut"
    return DeviceUnreachableError(
        f"Cannot reach {host}: {cause}. Check that it is on, and that 'ssh {host}' works."
    )


@dataclass(frozen=True)
class RemoteDevice(Target):
    """A device behind SSH. The remote command is constant, so no label ever meets a shell."""

    host: str
    state: str | None = None

    def ask(self, request: Request[R]) -> Iterator[R | Working]:
        with self.relay() as (outgoing, incoming):
            with suppress(OSError), outgoing:  # the reply says why, if there is one
                send_request(outgoing, Asked(request, self.state))
            yield from replies_in(receive_answers(incoming), request)

    @contextmanager
    def relay(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The streams to and from 'fieldelm relay' on the device."""
        command, pipe = ssh_command(self.host, "fieldelm relay"), subprocess.PIPE
        with (
            tempfile.TemporaryFile() as said,
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=said) as ssh,
        ):
            assert ssh.stdin and ssh.stdout
            try:
                if RELAY_GREETING not in iter(ssh.stdout.readline, b""):
                    raise self._failure(ssh.wait(), said)
                yield ssh.stdin, ssh.stdout
            finally:
                ssh.kill()

    def _failure(self, status: int, said: IO[bytes]) -> DeviceUnreachableError:
        if status == NOT_FOUND:
            return DeviceUnreachableError(
                f"fieldelm is not installed on {self.host}. Run: fieldelm flash {self.host}"
            )
        said.seek(0)
        return unreachable(self.host, said.read().decode(errors="replace"))
