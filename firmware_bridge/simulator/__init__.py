"""Plays arrays, or captured bytes, into ports that any serial program can open."""

from firmware_bridge.simulator.player import Player, Track
from firmware_bridge.simulator.virtual_port import VirtualPort, open_virtual_port

__all__ = ["Player", "Track", "VirtualPort", "open_virtual_port"]
