"""The sensor board's Arduino sketch, and the tools that build and upload it."""
