"""Transformers from raw columns to the inputs of a model."""
