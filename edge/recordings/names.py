"""Moved."""

from edge.recordings.recording import stands_for

__all__ = ["stands_for"]
