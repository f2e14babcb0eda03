"""An action, as a table ``[actions.NAME]`` of the configuration file defines it."""

import re
import shlex
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from msgspec import Meta, Struct, ValidationError, convert

from firmware_bridge.errors import UsageError

Cause = Literal["event", "alarm", "outage"]
MAX_ACTIONS = 32
_KEYS = {  # that go with each kind of action
    "notify": ("on", "label", "phase", "daily"),
    "webhook": ("on", "label", "phase", "daily", "headers"),
    "heartbeat": ("every", "headers"),
    "run": ("on", "label", "phase"),
    "pin": ("on", "label", "active_low"),
}
_SHELL_WORD = re.compile(r"[|&;<>]+|\d?>\S+|\$[{(]?[A-Za-z_]\S*")


class Action(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One thing to do, and when."""

    on: Cause | Annotated[tuple[Cause, ...], Meta(min_length=1)] | None = None
    label: str | tuple[str, ...] = ()  # none means any
    phase: Literal["start", "end", "both"] | None = None
    notify: str | None = None
    webhook: str | None = None
    heartbeat: str | None = None
    run: str | tuple[str, ...] | None = None
    pin: Annotated[int, Meta(ge=0, le=27)] | None = None  # the GPIO number, not the header's
    daily: str | None = None  # the time of day for a report
    every: Annotated[float, Meta(ge=0.1, le=86_400)] | None = None  # seconds between heartbeats
    headers: dict[str, str] = {}
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 10.0
    active_low: bool = False

    def __post_init__(self) -> None:
        kinds = [kind for kind in _KEYS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError(f"An action needs exactly one of {', '.join(_KEYS)}")
        for key in ("on", "label", "phase", "daily", "every", "headers", "active_low"):
            if getattr(self, key) and key not in _KEYS[kinds[0]]:
                owners = " or ".join(kind for kind, keys in _KEYS.items() if key in keys)
                raise ValueError(f"{key} goes with {owners}")
        if self.on is None and kinds[0] not in ("notify", "heartbeat"):
            raise ValueError("It lacks the key `on`")
        if self.run is not None and not (any(self.command[:1]) and "\0" not in "".join(self.run)):
            raise ValueError('run needs a program, as in ["/usr/local/bin/notify", "--loud"]')
        if isinstance(self.run, str) and any(map(_SHELL_WORD.fullmatch, self.command)):
            raise ValueError('No shell reads run. For $, > or |, write run = ["sh", "-c", "..."]')
        if kinds[0] in ("webhook", "heartbeat"):
            _check_http(kinds[0], self.url, self.headers)
        if self.notify is not None and not re.fullmatch(r"\w{2,32}://.+", self.url):
            raise ValueError("notify needs one URL, such as ntfys://ntfy.sh/TOPIC")
        if self.daily is not None and not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", self.daily):
            raise ValueError('daily is a time of day, as in "08:00"')
        if self.label and self.causes == ("outage",):
            raise ValueError("An outage has no label")

    @property
    def url(self) -> str:
        """Where it sends to, if it does. This may hold secrets."""
        return (self.notify or self.webhook or self.heartbeat or "").strip()

    def phases(self, cause: str) -> tuple[str, ...]:
        """Give the phases of a cause that it acts on. A rise counts as a start."""
        phase = self.phase or ("both" if self.notify and cause != "event" else "start")
        return {"start": ("start", "rise"), "end": ("end",)}.get(phase, ("start", "rise", "end"))

    @property
    def causes(self) -> tuple[Cause, ...]:
        """The types of line that it acts on."""
        if self.on is None:
            return ("alarm", "outage") if self.notify else ()
        return (self.on,) if isinstance(self.on, str) else self.on

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes that it is for; none means any."""
        typed = (self.label,) if isinstance(self.label, str) else self.label
        return tuple(unicodedata.normalize("NFC", label).strip() for label in typed)

    @property
    def command(self) -> list[str]:
        """The program and its arguments. Text is split at spaces and quotes, by no shell."""
        return shlex.split(self.run) if isinstance(self.run, str) else list(self.run or ())

    @property
    def target(self) -> str:
        """What it does, in words that leave out arguments and paths, which may hold secrets."""
        if self.pin is not None:
            return f"hold GPIO {self.pin} {'low' if self.active_low else 'high'}"
        if self.notify is not None:
            return f"notify {self.url.partition(':')[0]}"
        return f"call {urlsplit(self.url).netloc}" if self.url else f"run {self.command[0]}"


_ON_HINT = f"Set on to one or more of: {', '.join(get_args(Cause))} (a sensor that fails)."
_HINTS = {  # by words of msgspec's message
    "unknown field": f"The keys are {', '.join(Action.__struct_fields__)}.",
    "`on`": _ON_HINT,
    "$.on": _ON_HINT,
    "$.phase": "The phase is start, end or both.",
    "$.pin": "Give the GPIO number, from 0 to 27, and not the place on the header.",
}


def check_actions(tables: object) -> None:
    """Refuse what is wrong with a file's table ``actions``, and name the action."""
    if not (isinstance(tables, dict) and all(isinstance(x, dict) for x in tables.values())):
        raise UsageError("Each action is a table with a name of its own, as in [actions.siren].")
    if len(tables) > MAX_ACTIONS:
        raise UsageError(f"There are {len(tables)} actions, and the limit is {MAX_ACTIONS}.")
    holders: dict[int, str] = {}
    for name, table in tables.items():
        action = _parse(name, table)
        if action.pin is not None and holders.setdefault(action.pin, name) != name:
            raise UsageError(
                f"The actions {holders[action.pin]} and {name} both hold GPIO {action.pin}. Make "
                "them one: its on and label may be lists."
            )


def actions_for(notify: str | None, heartbeat: str | None, daily: str | None) -> dict[str, Action]:
    """Make the actions that the options of these names stand for, and check their URLs."""
    from edge.actions.notifier import check_url

    actions = {}
    if notify is not None:
        actions["notify"] = _parse("notify", {"notify": notify, "daily": daily})
        check_url(actions["notify"].url)
    elif daily is not None:
        raise UsageError("--daily goes with --notify.")
    if heartbeat is not None:
        actions["heartbeat"] = _parse("heartbeat", {"heartbeat": heartbeat})
    return actions


def _parse(name: str, table: object) -> Action:
    try:
        return convert(table, Action)
    except ValidationError as error:
        hint = next((f" {hint}" for words, hint in _HINTS.items() if words in str(error)), "")
        said = str(error).replace("`$.", "`")
        raise UsageError(f"The action {name} is invalid: {said}.{hint}") from error


def _check_http(key: str, url: str, headers: Mapping[str, str]) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"{key} needs a URL that starts with http:// or https://")
    if "@" in parts.netloc:
        raise ValueError('A login goes in headers = { Authorization = "..." }')
    for name, value in headers.items():
        if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and value.isascii() and value.isprintable()):
            raise ValueError(f"The header {name!r} needs plain ASCII text, on one line")
