"""The sensor program, the Arduino sketch, and the tools that put them on a board."""
