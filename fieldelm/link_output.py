"""How the link to a live page is printed."""

import sys
from collections.abc import Sequence

from fieldelm.output import notice


def print_links(links: Sequence[str]) -> None:
    for link in links:
        notice(f"Live page: {link}")
    print_qr_code(links[0])


def print_qr_code(link: str) -> None:
    import segno

    if "utf" in sys.stderr.encoding.lower():  # it is drawn with block characters
        segno.make_qr(link, error="L").terminal(sys.stderr, border=2, compact=True)
