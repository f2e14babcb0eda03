"""Builds and uploads the sketch with whichever Arduino tools are installed."""

import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from firmware_bridge.board.boards import Board
from firmware_bridge.errors import FieldelmError

INSTALL_HINT = (
    "Install arduino-cli and run 'arduino-cli core install arduino:avr'. For an Uno, Nano or Mega, "
    "Debian and Raspberry Pi OS also have the tools: "
    "sudo apt install arduino-builder arduino-core-avr avrdude"
)
_UPLOAD_HINT = (
    "Check that the board is on that port, and --board: many Nano copies need 'nano-old'."
)
_TIMEOUT_S = 600
_LINES_SHOWN = 12

Command = Sequence[str | Path]


class Tools(ABC):
    program: str
    build_hint: str

    def __init__(self, board: Board) -> None:
        self.board = board

    @abstractmethod
    def build_command(self, sketch: Path, build: Path) -> Command: ...

    @abstractmethod
    def upload_command(self, sketch: Path, build: Path, port: str) -> Command: ...

    def build(self, sketch: Path, port: str | None = None) -> Path | None:
        """Build, and upload if a port is given. Returns the .hex file, where the board has one."""
        sketch = sketch.absolute()
        with tempfile.TemporaryDirectory() as folder:
            build = Path(folder)
            _run(self.build_command(sketch, build), "build the sketch", self.build_hint)
            if port:
                _run(self.upload_command(sketch, build, port), f"upload to {port}", _UPLOAD_HINT)
            image = _image(sketch, build)
            return Path(shutil.copy(image, sketch)) if image.exists() else None


class ArduinoCli(Tools):
    program = "arduino-cli"
    build_hint = "If the board's platform is missing, add it with 'arduino-cli core install'."

    def build_command(self, sketch: Path, build: Path) -> Command:
        return [self.program, "compile", "--fqbn", self.board.fqbn, "--build-path", build, sketch]

    def upload_command(self, sketch: Path, build: Path, port: str) -> Command:
        options = "--fqbn", self.board.fqbn, "--port", port, "--input-dir", build, "--verify"
        return [self.program, "upload", *options, sketch]


class DebianTools(Tools):
    program = "arduino-builder"
    build_hint = "Check that the package arduino-core-avr is installed."

    def build_command(self, sketch: Path, build: Path) -> Command:
        return [
            *(self.program, "-compile", "-fqbn", self.board.fqbn, "-tools", "/usr/bin"),
            *("-hardware", "/usr/share/arduino/hardware"),
            *("-hardware", "/usr/share/arduino-builder"),
            # Debian's core needs this macro, which its compiler's float.h lacks.
            "-prefs=compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__",
            *("-build-path", build, sketch / f"{sketch.name}.ino"),
        ]

    def upload_command(self, sketch: Path, build: Path, port: str) -> Command:
        write = f"flash:w:{_image(sketch, build)}:i"
        return ["avrdude", *self.board.avrdude_options, "-P", port, "-D", "-U", write]


def find_tools(board: Board) -> Tools | None:
    if shutil.which(ArduinoCli.program):
        return ArduinoCli(board)
    if board.avrdude_options and shutil.which(DebianTools.program):
        return DebianTools(board)
    return None


def _image(sketch: Path, build: Path) -> Path:
    return build / f"{sketch.name}.ino.hex"


def _run(command: Command, purpose: str, hint: str) -> None:
    failed = f"{command[0]} could not {purpose}"
    try:
        subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_TIMEOUT_S,
            check=True,
        )
    except FileNotFoundError as error:
        raise FieldelmError(f"{failed}: it is not installed. {INSTALL_HINT}") from error
    except subprocess.TimeoutExpired as error:
        raise FieldelmError(f"{failed} within {_TIMEOUT_S} s. {hint}") from error
    except subprocess.CalledProcessError as error:
        said = "\n".join(error.stdout.strip().splitlines()[-_LINES_SHOWN:])
        raise FieldelmError(f"{failed}. {hint} It said:\n{said}") from error
