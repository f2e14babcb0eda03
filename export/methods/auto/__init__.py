"""``--method auto``: the default method, for motion, frames, or several sensors together."""
