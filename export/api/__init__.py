"""Training and exporting as Python programs use them."""
