"""Makes the parts of the starter models from simulated signals; see ``edge.starters``."""
