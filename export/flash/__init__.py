"""Putting the runtime on a Raspberry Pi."""
