"""Checks a device and its sensors, and names the fix for whatever is wrong."""
