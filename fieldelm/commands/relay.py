import sys

import click


@click.command("relay", hidden=True)
@click.option("--tunnel", is_flag=True, help="Answer many, as 'open' needs.")
def command(tunnel: bool) -> None:
    """Answer one request from a host. --device runs this through SSH."""
    from edge.service.client import relay
    from edge.service.tunnel import serve_tunnel

    (serve_tunnel if tunnel else relay)(sys.stdin.buffer, sys.stdout.buffer)
