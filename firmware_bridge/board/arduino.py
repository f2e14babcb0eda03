"""Writes the Arduino sketch, and builds and uploads it with whichever tools are installed."""

import re
import shutil
import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from firmware_bridge.board.install import (
    MICROPYTHON_BOARDS,
    Command,
    Installed,
    run_tool,
    write_firmware,
)
from firmware_bridge.errors import FieldelmError, UsageError

SKETCH_NAME = "fieldelm_board"
INSTALL_HINT = (
    "Install arduino-cli and run 'arduino-cli core install arduino:avr'. For an Uno, Nano or Mega, "
    "Debian and Raspberry Pi OS also have the tools: "
    "sudo apt install arduino-builder arduino-core-avr avrdude"
)
_UPLOAD_HINT = (
    "Check that the board is on that port, and --board: many Nano copies need 'nano-old'."
)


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
            "a stuck bus (SAMD). For a Pico or an ESP32, use --board pico or esp32."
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
    names = ", ".join([*MICROPYTHON_BOARDS, *BOARDS])
    raise UsageError(f"Unknown board {name!r}. Use one of: {names}.")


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
            run_tool(self.build_command(sketch, build), "build the sketch", self.build_hint)
            if port:
                run_tool(
                    self.upload_command(sketch, build, port), f"upload to {port}", _UPLOAD_HINT
                )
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


def write_sketch(parent: Path, vibration: bool = False) -> Path:
    """Write the sketch's folder inside ``parent``, and return it. Edited files are never lost."""
    folder = parent / SKETCH_NAME  # the Arduino tools want the folder named as the sketch is
    sources = (resources.files("firmware_bridge.board") / SKETCH_NAME).iterdir()
    write_firmware({folder / source.name: source.read_bytes() for source in sources}, vibration)
    return folder


def install_sketch(parent: Path, board: Board, port: str | None, vibration: bool) -> Installed:
    """Take the sketch as far towards the board as the installed tools allow."""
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
