"""``--method auto``: the default method, for motion, frames, or several sensors together."""

from export.methods.auto.method import AutoMethod

__all__ = ["AutoMethod"]
