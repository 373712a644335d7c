"""Fitted models for machines: model files, SQL, ONNX and scikit-learn's trees."""
