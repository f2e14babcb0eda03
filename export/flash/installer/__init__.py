"""What runs on the Pi as root, before any library is there: it may import only Python's own."""
