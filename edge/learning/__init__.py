"""The least-squares readout and the lessons that update it."""
