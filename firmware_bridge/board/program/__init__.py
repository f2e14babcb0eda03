"""The sensor program. The same files run under MicroPython on a board, and under Python on a Pi.

So they use only what both have: no typing at run time, no dataclasses, and relative imports.
"""
