"""The last two stages in a run's folder, as `train` and `assess` share them."""

from threadpoolctl import threadpool_limits

from sigsift.assessment.hypotheses import assess_hypotheses
from sigsift.assessment.single_cut import Result
from sigsift.runs import contents
from sigsift.runs.folder import RunFolder
from sigsift.tasks.runners import Runner
from sigsift.workflow.presenting import write_report


def finish(folder: RunFolder, name: str, runner: Runner, approved: Result | None = None) -> Result:
    """Assess the saved tables, present them, and mark the run `name` complete.

    The `runner` takes the fit's toys and impacts.
    """
    stored, inspection = contents.StoredTables(folder), contents.inspection(folder)
    manifest = folder.manifest()
    with threadpool_limits(1):  # or the last bits of a sum would depend on the number of cores
        result = assess_hypotheses(
            stored.scoring, stored, inspection, manifest.criteria, runner, approved
        )
    if manifest.lineage and (changes := manifest.lineage.changed_since_blind):
        result.metrics.changed_since_blind = changes
        more = f"; and {len(changes) - 6} more" if len(changes) > 6 else ""
        warning = f"This wasn't assessed blind before unblinding: {'; '.join(changes[:6])}{more}."
        result.metrics.warnings.insert(0, warning)
    contents.save_result(folder, result, stored)
    write_report(folder, name)
    folder.finish()
    return result
