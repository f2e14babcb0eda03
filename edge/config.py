"""The service's configuration file."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from edge.actions.settings import Action, check_actions
from edge.tuning import AS_TRAINED, Tuning
from firmware_bridge.errors import UsageError


class Config(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The keys of the file."""

    version: int = 1
    sensors: tuple[str, ...] = ()  # as --sensor takes them; none means "find them"
    listen: str | None = None
    page_token: str | None = None  # the first one; 'open --new-link' replaces it
    mqtt: str | None = None
    name: str | None = None
    group: str | None = None
    fleet_key: str | None = None
    history_mb: Annotated[int, Meta(ge=0)] = 64  # 0 turns the history off
    tuning: Tuning = AS_TRAINED
    actions: dict[str, Action] = {}


def read_config(path: Path) -> Config:
    """Read and check a configuration file."""
    try:
        table = msgspec.toml.decode(path.read_text("utf-8-sig"))
        check_actions(table.get("actions", {}))
        config = msgspec.convert(table, Config)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        keys = ", ".join(Config.__struct_fields__)
        hint = "" if "$." in str(error) else f" It is TOML, with the keys {keys}."
        raise UsageError(f"{path} is invalid: {error}.{hint}") from error
    if config.version != 1:
        raise UsageError(f"{path} is for a newer fieldelm. Upgrade fieldelm.")
    return config


def overridden(config: Config, options: dict[str, object]) -> Config:
    """Give the configuration with the options that were given in place of its own keys."""
    given = {key: value for key, value in options.items() if value is not None}
    config = msgspec.structs.replace(config, **given)
    if not config.mqtt and (stray := given.keys() & {"group", "fleet_key"}):
        raise UsageError(f"--{min(stray).replace('_', '-')} goes with --mqtt.")
    return config
