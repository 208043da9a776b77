"""What a user describes: the analysis, its settings, its files and their limits."""
