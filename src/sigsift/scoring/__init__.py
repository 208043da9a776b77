"""From a bag's outputs to scores: the tables of scored events, and the discriminants."""
