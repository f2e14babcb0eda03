"""The device side: recordings, windows, inference, the readout, the store and the service."""
