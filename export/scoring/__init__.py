"""Counts what a model gets right: in windows, in events and in alarms."""
