from dataclasses import asdict
from pathlib import Path

import click

from fieldelm.output import json_option, notice, print_json, say, show_progress, warn


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="Write the sketch's folder, fieldelm_board, in here and not in the current folder.",
)
@click.option(
    "--board",
    default="uno",
    show_default=True,
    metavar="NAME",
    help="uno, nano, nano-old or mega.",
)
@click.option("--upload", "port", metavar="PORT", help="Upload to the board on this serial port.")
@click.option("--vibration", is_flag=True, help="Read the accelerometer at 800 or 1,000 Hz.")
@json_option
def command(out: Path, board: str, port: str | None, vibration: bool, as_json: bool) -> None:
    """Write, build and upload the sensor board's Arduino sketch.

    It reads an MPU-6050 or ADXL345 at 100 Hz and an AMG8833 at 10 frames a second. Building needs
    arduino-cli, or Debian's arduino-builder; without them, open the sketch in the Arduino IDE.
    """
    from firmware_bridge.board.arduino import INSTALL_HINT, find_board, install_firmware

    chosen = find_board(board)
    if chosen.warning:
        warn(chosen.warning)
    with show_progress() as progress:
        progress("Building and uploading" if port else "Preparing the sketch", 0, 1)
        done = install_firmware(out, chosen, port, vibration)
    if as_json:
        print_json(asdict(done))
        return
    say(f"Wrote the sketch to {done.sketch}")
    if done.built_with:
        say(f"Built it for {done.board}" + (f": {done.image}" if done.image else ""))
    if done.uploaded_to:
        say(f"Uploaded it to {done.uploaded_to}. To check the sensors, run: fieldelm doctor")
    elif done.built_with:
        notice("To put it on a board, add --upload PORT.")
    else:
        notice(f"Open it in the Arduino IDE and upload it there, or get the tools. {INSTALL_HINT}")
