"""The host side: data sets, estimators, training, ONNX export, flashing and pushing."""
