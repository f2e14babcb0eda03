"""A recording: what one or more sensors gave during one take, and its names on a disk."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass

from edge.signals.signal import Signals

GROUP_END = "__"
_LONGEST = 40
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Recording:
    """The signals of one take, and what is known of it."""

    signals: Signals
    name: str  # how messages refer to it: its path, and its part if the file holds several
    label: str | None = None
    group: str | None = None  # the person, day or run
    held_out: bool = False  # its source puts it in a test split
    lesson_id: str | None = None  # set if it was pulled from a device
    lesson_created: str | None = None
    notes: tuple[str, ...] = ()  # what reading had to skip or mend, for the user to see
    untimed: frozenset[str] = frozenset()  # sensors whose times only count the samples
    # Shared by the labelled parts that were cut from one take. They come in order, on one clock.
    cut_from: str | None = None


def safe_name(text: str) -> str:
    """The text itself if it is plain; else its plain parts and a hash, safe on any system."""
    words = re.findall(r"[^\W_]+(?:[-_ ][^\W_]+)*", text)
    plain = "-".join(words).encode()[:_LONGEST].decode(errors="ignore").strip()
    if text and plain == text and not _RESERVED_ON_WINDOWS.fullmatch(text):
        return text
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:6]
    return f"{plain or 'x'}-{digest}"


def stands_for(name: str, text: str) -> bool:
    """Whether a name on disk was made from this text. Disks may fold case and accents."""
    return len({unicodedata.normalize("NFD", x).casefold() for x in (name, safe_name(text))}) == 1
