"""Writes firmware to a folder, and puts the sensor program on a board that has MicroPython."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources, util
from pathlib import Path

from firmware_bridge.errors import FieldelmError

MICROPYTHON_BOARDS = ("pico", "esp32")
_PACKAGE = "fieldelm_sensors"  # the program's name on a board
_VIBRATION_LINES = {  # in the sketch and in the program: as shipped, and with --vibration
    b"#define VIBRATION 0": b"#define VIBRATION 1",
    b"VIBRATION = False": b"VIBRATION = True",
}
_TIMEOUT_S = 1800
_LINES_SHOWN = 12
# Runs on the board, and keeps a program of the user's under another name.
_PREPARE = """
import os
if "fieldelm_sensors" not in os.listdir():
    os.mkdir("fieldelm_sensors")
if "main.py" in os.listdir() and "fieldelm_sensors" not in open("main.py").read():
    name = "main.old.py"
    while name in os.listdir():
        name = name.replace(".py", ".old.py")
    os.rename("main.py", name)
"""
_NO_MICROPYTHON = (
    "The board needs MicroPython first: see https://micropython.org/download. Check that it is on "
    "that port, too."
)

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Installed:
    """How far the firmware got. A step that was not taken is None."""

    sketch: str
    board: str
    built_with: str | None = None
    image: str | None = None
    uploaded_to: str | None = None


def install_program(parent: Path, board: str, port: str | None, vibration: bool) -> Installed:
    """Write the sensor program into ``parent``, and upload it if a port is given."""
    folder, here = parent / "fieldelm_micropython", resources.files("firmware_bridge.board")
    files = {folder / "main.py": (here / "files" / "main.py").read_bytes()}
    for source in (here / "program").iterdir():
        if source.name.endswith(".py"):
            files[folder / _PACKAGE / source.name] = source.read_bytes()
    write_firmware(files, vibration)
    if port and not util.find_spec("mpremote"):
        raise FieldelmError(
            "Uploading needs mpremote, which fieldelm's host extra has. Install it."
        )
    if port:
        main, *modules = (path.absolute() for path in files)
        steps: list[str | Path] = ["connect", port, "exec", _PREPARE]
        steps += ["+", "cp", *modules, f":{_PACKAGE}/", "+", "cp", main, ":main.py", "+", "reset"]
        run_tool([sys.executable, "-m", "mpremote", *steps], f"upload to {port}", _NO_MICROPYTHON)
    return Installed(str(folder), board, uploaded_to=port)


def write_firmware(files: dict[Path, bytes], vibration: bool) -> None:
    """Write source files, unless one is there already with other contents."""
    for path, content in files.items():
        if path.exists() and path.read_bytes() not in (content, _for_vibration(content)):
            raise FieldelmError(
                f"{path} was edited, or is from another release, so it was left alone. "
                "Move its folder away, or name another place with --out."
            )
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_for_vibration(content) if vibration else content)


def _for_vibration(content: bytes) -> bytes:
    for plain, fast in _VIBRATION_LINES.items():
        content = content.replace(plain, fast)
    return content


def run_tool(
    command: Command, purpose: str, hint: str, given: bytes = b"", **environment: str
) -> bytes:
    """Run a program, and give its output. ``purpose`` completes the sentence "Could not ..."."""
    failed, variables = f"Could not {purpose}", os.environ | environment
    try:
        return subprocess.run(
            command, input=given, capture_output=True, env=variables, timeout=_TIMEOUT_S, check=True
        ).stdout
    except FileNotFoundError as error:
        raise FieldelmError(f"{failed}: {command[0]} is not installed.") from error
    except subprocess.TimeoutExpired as error:
        raise FieldelmError(f"{failed} within {_TIMEOUT_S} s. {hint}") from error
    except subprocess.CalledProcessError as error:
        lines = (error.stdout + error.stderr).decode(errors="replace").strip().splitlines()
        said = "\n".join(lines[-_LINES_SHOWN:])
        raise FieldelmError(f"{failed}. {hint} It said:\n{said}") from error
