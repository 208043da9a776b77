"""What members learn and how: presets, tasks, bags and blends."""
