import sys

import click


@click.command("relay", hidden=True)
@click.option("--tunnel", is_flag=True, expose_value=False, help="Has no effect.")
def command() -> None:
    """Answer requests from a host. --device runs this through SSH."""
    from edge.client import relay

    relay(sys.stdin.buffer, sys.stdout.buffer)
