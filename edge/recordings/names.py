"""File and folder names for text that may hold any character."""

import hashlib
import re
import unicodedata

GROUP_END = "__"
_LONGEST = 40
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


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
    return _folded(name) == _folded(safe_name(text))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
