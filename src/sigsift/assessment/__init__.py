"""The assess stage: the single cut, each hypothesis's fit, and the metrics of a run."""
