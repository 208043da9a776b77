"""Whole runs: settings, model presets, training, prediction and the run folder."""
