"""Writing ONNX graphs through skl2onnx, and checking that they give the right answers."""
