"""One reader for tables of any origin: bytes to cells, cells to meanings, meanings to signals."""
