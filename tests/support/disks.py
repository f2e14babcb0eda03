"""A small disk that can be filled."""

import subprocess
from contextlib import contextmanager, suppress

from tests.support.needs import missing, need_root


@contextmanager
def small_disk(folder, megabytes):
    need_root("to mount a disk")
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True, timeout=60).returncode:
        missing("needs to be allowed to mount a tmpfs")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True, timeout=60)


def fill(folder):
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))


def empty(folder):
    (folder / "filler").unlink(missing_ok=True)
