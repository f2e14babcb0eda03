"""scikit-learn estimators that export to ONNX."""
