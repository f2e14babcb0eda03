import sys

import click


@click.command("relay", hidden=True)
def command() -> None:
    """Answer one request from a host. --device runs this through SSH."""
    from edge.service.client import relay

    relay(sys.stdin.buffer, sys.stdout.buffer)
