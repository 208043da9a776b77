"""From an analysis and its tables to events."""
