"""Writes the Arduino sketch, and builds and uploads it with whichever tools are installed."""

import re
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from firmware_bridge.errors import FieldelmError, UsageError
from firmware_bridge.sources.port import open_port

SKETCH_NAME = "fieldelm_board"
_PLAIN_MODE, _VIBRATION_MODE = b"#define VIBRATION 0", b"#define VIBRATION 1"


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


@dataclass(frozen=True)
class Board:
    """An Arduino, as its tools know it."""

    fqbn: str  # Arduino's "fully qualified board name"
    avrdude_options: tuple[str, ...] = ()  # the chip, and its bootloader's protocol and baud

    @property
    def warning(self) -> str | None:
        """Why the sketch may fail on this board, unless it is one of BOARDS."""
        if self in BOARDS.values():
            return None
        return (
            f"{self.fqbn} is not supported: the sketch is made for {', '.join(BOARDS)}. Elsewhere "
            "it may not build (ESP8266), lose samples to the core's messages (ESP32), or hang on "
            "a stuck bus (SAMD). Any sketch that prints one sample a line works in its place."
        )


BOARDS = {
    "uno": Board("arduino:avr:uno", ("-pm328p", "-carduino", "-b115200")),
    "nano": Board("arduino:avr:nano:cpu=atmega328", ("-pm328p", "-carduino", "-b115200")),
    "nano-old": Board("arduino:avr:nano:cpu=atmega328old", ("-pm328p", "-carduino", "-b57600")),
    "mega": Board("arduino:avr:mega:cpu=atmega2560", ("-pm2560", "-cwiring", "-b115200")),
}


def find_board(name: str) -> Board:
    """The board that a short name, or Arduino's full one, stands for."""
    for short_name, board in BOARDS.items():
        if name.lower() in (short_name, board.fqbn, board.fqbn.partition(":cpu=")[0]):
            return board
    if re.fullmatch(r"\w[\w.-]*(:[\w.-]+){2}(:[\w.,=-]+)?", name):
        return Board(name)
    raise UsageError(f"Unknown board {name!r}. Use one of: {', '.join(BOARDS)}.")


class Tools(ABC):
    """A set of programs that builds and uploads a sketch."""

    program: str
    build_hint: str

    def __init__(self, board: Board) -> None:
        self.board = board

    @abstractmethod
    def build_command(self, sketch: Path, build: Path) -> Command:
        """The command that compiles the sketch into the folder ``build``."""

    @abstractmethod
    def upload_command(self, sketch: Path, build: Path, port: str) -> Command:
        """The command that sends what was built to the board."""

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
    """Arduino's own tool, which knows every board."""

    program = "arduino-cli"
    build_hint = "If the board's platform is missing, add it with 'arduino-cli core install'."

    def build_command(self, sketch: Path, build: Path) -> Command:
        return [self.program, "compile", "--fqbn", self.board.fqbn, "--build-path", build, sketch]

    def upload_command(self, sketch: Path, build: Path, port: str) -> Command:
        options = "--fqbn", self.board.fqbn, "--port", port, "--input-dir", build, "--verify"
        return [self.program, "upload", *options, sketch]


class DebianTools(Tools):
    """Debian's arduino-builder and avrdude, which know the AVR boards."""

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
    """The installed tools that can build for this board, if there are any."""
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


@dataclass(frozen=True)
class Installed:
    """How far the firmware got. A step that was not taken is None."""

    sketch: str
    board: str
    built_with: str | None = None
    image: str | None = None
    uploaded_to: str | None = None


def write_sketch(parent: Path, vibration: bool = False) -> Path:
    """Write the sketch's folder inside ``parent``, and return it. Edited files are never lost."""
    folder = parent / SKETCH_NAME  # the Arduino tools want the folder named as the sketch is
    sources = (resources.files("firmware_bridge.board") / SKETCH_NAME).iterdir()
    files = {folder / source.name: source.read_bytes() for source in sources}
    for path, content in files.items():
        if path.exists() and path.read_bytes().replace(_VIBRATION_MODE, _PLAIN_MODE) != content:
            raise FieldelmError(
                f"{path} was edited, or is from another release, so it was left alone. "
                "Move its folder away, or name another place with --out."
            )
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        path.write_bytes(content.replace(_PLAIN_MODE, _VIBRATION_MODE) if vibration else content)
    return folder


def install_firmware(parent: Path, board: Board, port: str | None, vibration: bool) -> Installed:
    """Take the sketch as far towards the board as the installed tools allow."""
    if port:
        # The upload tools ignore our lock on a port, and explain a missing one poorly.
        open_port(port, 115200).close()
    sketch = write_sketch(parent, vibration)
    tools = find_tools(board)
    if tools is None and port:
        raise FieldelmError(
            f"No tools for {board.fqbn} are installed, so nothing was uploaded. Open {sketch} "
            f"in the Arduino IDE and upload it there, or get the tools. {INSTALL_HINT}"
        )
    if tools is None:
        return Installed(str(sketch), board.fqbn)
    image = tools.build(sketch, port)
    return Installed(str(sketch), board.fqbn, tools.program, str(image) if image else None, port)
