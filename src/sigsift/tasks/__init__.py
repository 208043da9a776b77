"""Run a list of independent tasks, and follow their progress."""
