"""Timed samples, and how they become the windows that a model reads."""
