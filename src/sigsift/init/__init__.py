"""Guesses for a new analysis, from the files alone."""
