"""The last two stages in a run's folder, as `train` and `assess` share them."""

from sigsift.inference.assessment import Result
from sigsift.inference.hypotheses import assess_hypotheses
from sigsift.runs import contents
from sigsift.runs.folder import RunFolder
from sigsift.workflow.presenting import write_report


def finish(folder: RunFolder, name: str, approved: Result | None = None) -> Result:
    """Assess the saved tables, present them, and mark the run `name` complete."""
    stored, inspection = contents.StoredTables(folder), contents.inspection(folder)
    scoring = stored.scoring
    result = assess_hypotheses(scoring, stored, inspection, folder.manifest().criteria, approved)
    contents.save_result(folder, result, stored)
    write_report(folder, name)
    folder.finish()
    return result
