"""Wire formats: bytes to samples and back, with no port, clock or thread."""
