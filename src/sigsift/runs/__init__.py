"""The run folder, its manifest, and older formats."""
