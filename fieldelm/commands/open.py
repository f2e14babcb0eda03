import time
from contextlib import ExitStack, closing, suppress

import click

from edge.protocol.base import Target
from edge.protocol.live import Live, PageLinks
from fieldelm.device_output import print_qr_code
from fieldelm.options import device_options
from fieldelm.output import notice, print_json, say, wants_json


@click.command("open")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free one.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option("--link", is_flag=True, help="Print the link of the device's own page, for a phone.")
@click.option("--new-link", is_flag=True, help="As --link, but every earlier link stops working.")
@device_options
def command(port: int, no_browser: bool, link: bool, new_link: bool, target: Target) -> None:
    """Show a device's live page in this computer's browser.

    It goes through SSH, so the device needs no --listen and opens no port.
    """
    if link or new_link:
        links = target.call(PageLinks(renew=new_link)).links
        _print(links)
        print_qr_code(links[0])
    else:
        _serve(target, port, not (no_browser or wants_json()))


def _serve(target: Target, port: int, browse: bool) -> None:
    from edge.page.server import new_token, serving_page
    from export.remote.session import Session
    from export.remote.ssh import RemoteDevice

    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if isinstance(target, RemoteDevice):
            target = stack.enter_context(closing(Session(target)))
        target.call(Live())  # with no service there is nothing to show
        links = stack.enter_context(serving_page(f"127.0.0.1:{port}", target, new_token())).links()
        _print(links)
        notice("The page is open on this computer only. Press Ctrl-C to close it.")
        if browse:
            click.launch(links[0])
        while True:
            time.sleep(60)


def _print(links: list[str]) -> None:
    print_json({"url": links[0], "urls": links})
    say("\n".join(links))
