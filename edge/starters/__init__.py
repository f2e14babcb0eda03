"""Starter models, with which a device learns without a host."""

STARTER = "starter"  # their ``Manifest.method``
LEFT_OUT = "left out"  # the key of ``Manifest.training`` that says which sensors, and why
