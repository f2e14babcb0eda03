"""The demo: a simulated machine, watched by the real runtime."""
