"""The language of features, selections and weights."""
