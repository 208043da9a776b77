"""File formats, as named columns that are read and written in chunks."""
