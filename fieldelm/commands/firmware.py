from pathlib import Path

import click

from fieldelm.options import FOLDER
from fieldelm.output import notice, print_json, say, show_progress, warn


@click.command("firmware")
@click.option(
    "--out",
    type=FOLDER,
    default=".",
    metavar="DIR",
    help="Write the firmware's folder in here, and not in the current folder.",
)
@click.option(
    "--board",
    default="uno",
    show_default=True,
    metavar="NAME",
    help="pico or esp32, which need MicroPython; or uno, nano, nano-old or mega.",
)
@click.option("--upload", "port", metavar="PORT", help="Upload to the board on this serial port.")
@click.option("--vibration", is_flag=True, help="Read the accelerometer at up to 1,000 Hz.")
def firmware(out: Path, board: str, port: str | None, vibration: bool) -> None:
    """Put fieldelm's sensor program on a board.

    The board then finds its accelerometer, thermal camera and thermometer, and streams them over
    USB. An Arduino needs arduino-cli, Debian's arduino-builder, or else the Arduino IDE.
    """
    from firmware_bridge.board.arduino import INSTALL_HINT, find_board, install_sketch
    from firmware_bridge.board.install import MICROPYTHON_BOARDS, install_program
    from firmware_bridge.sources.port import open_port

    arduino = None if board.lower() in MICROPYTHON_BOARDS else find_board(board)
    if arduino and arduino.warning:
        warn(arduino.warning)
    if port:  # the upload tools may ignore our lock on a port, and explain a missing one poorly
        open_port(port, 115200).close()
    with show_progress() as progress:
        progress("Uploading" if port else "Preparing the firmware", 0, 1)
        if arduino:
            done = install_sketch(out, arduino, port, vibration)
        else:
            done = install_program(out, board.lower(), port, vibration)
    print_json(done)
    say(f"Wrote the {'sketch' if arduino else 'program'} to {done.sketch}")
    if done.built_with:
        say(f"Built it for {done.board}" + (f": {done.image}" if done.image else ""))
    if done.uploaded_to:
        say(f"Uploaded it to {done.uploaded_to}. To check the sensors, run: fieldelm doctor")
    elif done.built_with or not arduino:
        notice("To put it on a board, add --upload PORT.")
    else:
        notice(f"Open it in the Arduino IDE and upload it there, or get the tools. {INSTALL_HINT}")
