"""The serial side: wire decoders, ports, the simulator and the board's firmware."""
