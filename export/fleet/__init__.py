"""The host's side of a fleet: it signs models, publishes them, and reads the reports."""
