"""The contest: its layout, its download, its scorer, and toys that imitate it."""
