"""From scored events to binned templates, and from those to a HistFactory workspace."""
