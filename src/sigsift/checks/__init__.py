"""Guards, which look for inputs that would give a wrong result."""
