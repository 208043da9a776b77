"""A model as an ONNX graph, and score histograms as a pyhf workspace."""
