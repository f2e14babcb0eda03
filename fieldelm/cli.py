"""The ``fieldelm`` program: finds the commands, and turns failures into messages."""

import importlib
import os
import pkgutil
import sys
from typing import NoReturn

import click

from fieldelm import commands
from fieldelm.imports import host_libraries
from fieldelm.output import plain
from firmware_bridge.errors import FieldelmError

INTERRUPTED = 130
# A command is in the module of its name in ``commands``, or else in the one that lists it here.
TOPICS = {
    "backup": ("pull", "restore", "share"),
    "models": ("export", "predict"),
    "push": ("push", "rollback"),
    "service": ("open", "record", "relay", "run"),
    "status": ("status", "watch"),
    "teaching": ("lessons", "rename", "teach", "undo"),
    "training": ("evaluate", "retrain", "train"),
}
_MODULES = [module.name for module in pkgutil.iter_modules(commands.__path__)]
_HOMES = {name: module for module in _MODULES for name in TOPICS.get(module, [module])}
_JSON = click.Option(
    ["--json", "as_json"], is_flag=True, expose_value=False, help="Print the result as JSON."
)


class LazyCommands(click.Group):
    """Imports only the command that is run, which keeps the service small."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_HOMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _HOMES:
            return None
        members = vars(importlib.import_module(f"{commands.__name__}.{_HOMES[cmd_name]}")).values()
        [command] = (x for x in members if isinstance(x, click.Command) and x.name == cmd_name)
        if not any(option.name == "as_json" for option in command.params):
            command.params.append(_JSON)
        return command


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fieldelm")
def program() -> None:
    """Classify sensor streams on a Raspberry Pi, and teach it where it is installed.

    Start with 'fieldelm demo', which needs no hardware.
    """


def main() -> NoReturn:
    """Run the command that was typed, and exit with its code."""
    # Before numpy loads: the products are small, and idle threads spin against other programs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        with host_libraries():
            sys.exit(program(prog_name="fieldelm", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(INTERRUPTED)
    except FieldelmError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        place = f": {os.fsdecode(error.filename)}" if error.filename else ""
        _fail(f"{error.strerror or error}{place}. Check the path, its permissions and the disk.", 1)


def _fail(message: str, exit_code: int) -> NoReturn:
    click.echo(f"Error: {plain(message)}", err=True)
    sys.exit(exit_code)
