"""The last three stages in a run's folder, as `train` and `assess` share them."""

from collections.abc import Iterable

from sigsift.inference.assessment import Result
from sigsift.inference.hypotheses import assess_hypotheses
from sigsift.inference.inspection import Inspection
from sigsift.inference.tables import ScoreTable, Scoring
from sigsift.runs import contents
from sigsift.runs.folder import RunFolder
from sigsift.workflow.presenting import write_report


def finish(
    folder: RunFolder,
    name: str,
    scoring: Scoring,
    tables: Iterable[ScoreTable],
    inspection: Inspection,
    approved: Result | None = None,
) -> Result:
    """Save the tables, assess and present them, and mark the run `name` complete."""
    stored = contents.save_tables(folder, scoring, tables)
    result = assess_hypotheses(scoring, stored, inspection, folder.manifest().criteria, approved)
    contents.save_result(folder, result, stored)
    write_report(folder, name)
    folder.finish()
    return result
