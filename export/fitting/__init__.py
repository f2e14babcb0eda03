"""From labelled recordings to a fitted feature map and its readout's statistics."""
