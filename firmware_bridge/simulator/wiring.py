"""``--link [NAME=]PATH``: which sensor is played into which virtual port."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from firmware_bridge.errors import UsageError
from firmware_bridge.simulator.virtual_port import VirtualPort, open_virtual_port


def plan_links(
    links: Sequence[str], sensors: Sequence[str], file: Path, shares_port: bool
) -> dict[str, Path]:
    """A lone unnamed link takes every sensor if it can, and else the one in the file's name."""
    named = [re.fullmatch(r"(\w[\w.-]*)=(.+)", link) for link in links]
    if named == [None]:
        chosen = [name for name in sensors if file.stem.lower().endswith(f".{name.lower()}")]
        chosen = list(sensors) if shares_port or len(sensors) == 1 else chosen
        plan = dict.fromkeys(chosen, Path(links[0]))
    else:
        plan = {match[1]: Path(match[2]) for match in named if match and match[1] in sensors}
    if len(plan) < len(links):
        example = " ".join(f"--link {name}=/tmp/{name}" for name in sensors)
        raise UsageError(f"{file} has {' and '.join(sensors)}. Link them by name: {example}")
    if not shares_port and len(set(plan.values())) < len(plan):
        raise UsageError("Only --format framed puts two sensors on one port. Give each its own.")
    return plan


@contextmanager
def linked_ports(plan: Mapping[str, Path]) -> Iterator[dict[str, VirtualPort]]:
    with ExitStack() as stack:
        paths = dict.fromkeys(plan.values())
        ports = {path: stack.enter_context(open_virtual_port(path.expanduser())) for path in paths}
        yield {name: ports[path] for name, path in plan.items()}
