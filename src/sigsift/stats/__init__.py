"""Weights, significances, cuts and intervals: NumPy arrays in, numbers out."""
