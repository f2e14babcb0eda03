"""Finds a method by name, and sets its options from text."""

import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args, get_origin, get_type_hints

import msgspec

from firmware_bridge.errors import UsageError

if TYPE_CHECKING:  # the names alone must be available without the host's libraries
    from export.methods.base import Method

_HOMES = {
    "auto": "export.methods.auto.method:AutoMethod",
    "oselm": "export.methods.oselm:OSELMMethod",
    "mslrf": "export.methods.fields:MSLRFMethod",
    "mkeln": "export.methods.fields:MKELNMethod",
    "fuzzy": "export.methods.fuzzy:FuzzyMethod",
    "iirvfl": "export.methods.iirvfl:IIRVFLMethod",
    "flame": "export.methods.iirvfl:FlameMethod",
}
METHOD_NAMES = tuple(_HOMES)


def get_method(name: str, options: Mapping[str, str]) -> "Method":
    """Make the method of this name, with its options read from text."""
    if name not in _HOMES:
        raise UsageError(f"Unknown method {name!r}. Use one of: {', '.join(METHOD_NAMES)}.")
    kind = pkgutil.resolve_name(_HOMES[name])
    types = get_type_hints(kind, include_extras=True)
    if unknown := sorted(options.keys() - types.keys()):
        known = ", ".join(types)
        raise UsageError(
            f"The method {name} has no option {unknown[0]!r}. Its options are: {known}."
        )
    method: Method = kind(**{key: _parse(key, text, types[key]) for key, text in options.items()})
    return method


def _parse(key: str, text: str, wanted: Any) -> Any:
    is_list = get_origin(wanted) is tuple
    words = [word.strip() for word in text.lower().split(",")]
    try:
        return msgspec.convert(words if is_list else text.strip().lower(), wanted, strict=False)
    except msgspec.ValidationError as error:
        choices = [choice for choice in get_args(wanted) if isinstance(choice, str)]
        advice = f"Use one of: {', '.join(choices)}" if choices else str(error)
        raise UsageError(f"The option {key} cannot be {text!r}. {advice}.") from error
