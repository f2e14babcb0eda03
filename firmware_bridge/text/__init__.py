"""What lines of text say, whether they come from a port or from a file."""
