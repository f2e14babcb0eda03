"""Reaching a device from the host."""
