"""A model as one traced graph, written as ONNX."""
