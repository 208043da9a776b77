"""`score`: a submission against the challenge's solution."""

from pathlib import Path

from sigsift.analysis.paths import locate
from sigsift.analysis.schema import Analysis
from sigsift.higgsml.submission import scores_by_set
from sigsift.reading.opening import open_source
from sigsift.tables.formats import open_table


def score_submission(path: Path | str, solution: Path | str) -> dict[str, dict[str, float]]:
    """Return the AMS, signal and background in each Kaggle set that the submission has events of."""
    table, item = open_table(locate(str(path))[0]), open_source(solution, Analysis()).inputs[0]
    return scores_by_set(table, item.table, item.kaggle_set)
