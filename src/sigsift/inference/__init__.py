"""From scored events to a cut, metrics, templates and a workspace."""
