"""Writes the Arduino sketch, and builds and uploads it with whichever tools are installed."""

import re
import shutil
import tempfile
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
_CLI, _BUILDER, _IMAGE = "arduino-cli", "arduino-builder", f"{SKETCH_NAME}.ino.hex"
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


def _arduino_cli(board: Board, sketch: Path, build: Path, port: str) -> tuple[Command, Command]:
    """The commands that build and upload with Arduino's own tool, which knows every board."""
    options = "--fqbn", board.fqbn, "--port", port, "--input-dir", build, "--verify"
    compiling: Command = [_CLI, "compile", "--fqbn", board.fqbn, "--build-path", build, sketch]
    return compiling, [_CLI, "upload", *options, sketch]


def debian_tools(board: Board, sketch: Path, build: Path, port: str) -> tuple[Command, Command]:
    """The commands that build and upload with Debian's tools, which know the AVR boards."""
    compiling: Command = [
        *(_BUILDER, "-compile", "-fqbn", board.fqbn, "-tools", "/usr/bin"),
        *("-hardware", "/usr/share/arduino/hardware", "-hardware", "/usr/share/arduino-builder"),
        # Debian's core needs this macro, which its compiler's float.h lacks.
        "-prefs=compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__",
        *("-build-path", build, sketch / f"{SKETCH_NAME}.ino"),
    ]
    write = f"flash:w:{build / _IMAGE}:i"
    return compiling, ["avrdude", *board.avrdude_options, "-P", port, "-D", "-U", write]


def write_sketch(parent: Path, vibration: bool = False) -> Path:
    """Write the sketch's folder inside ``parent``, and return it. Edited files are never lost."""
    folder = parent / SKETCH_NAME  # the Arduino tools want the folder named as the sketch is
    sources = (resources.files("firmware_bridge.board") / SKETCH_NAME).iterdir()
    write_firmware({folder / source.name: source.read_bytes() for source in sources}, vibration)
    return folder


def install_sketch(parent: Path, board: Board, port: str | None, vibration: bool) -> Installed:
    """Take the sketch as far towards the board as the installed tools allow."""
    sketch = write_sketch(parent, vibration)
    if shutil.which(_CLI):
        tools, hint = _arduino_cli, f"If its platform is missing, run '{_CLI} core install'."
    elif board.avrdude_options and shutil.which(_BUILDER):
        tools, hint = debian_tools, "Check that the package arduino-core-avr is installed."
    elif port:
        raise FieldelmError(
            f"No tools for {board.fqbn} are installed, so nothing was uploaded. Open {sketch} "
            f"in the Arduino IDE and upload it there, or get the tools. {INSTALL_HINT}"
        )
    else:
        return Installed(str(sketch), board.fqbn)
    with tempfile.TemporaryDirectory() as folder:
        build, upload = tools(board, sketch.absolute(), Path(folder), port or "")
        run_tool(build, "build the sketch", hint)
        if port:
            run_tool(upload, f"upload to {port}", _UPLOAD_HINT)
        image = Path(folder, _IMAGE)  # some boards have none
        copy = str(shutil.copy(image, sketch.absolute())) if image.exists() else None
    return Installed(str(sketch), board.fqbn, str(build[0]), copy, port)
