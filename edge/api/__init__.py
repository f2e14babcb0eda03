"""The model and the stream as Python programs use them."""
