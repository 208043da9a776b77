"""What the report needs of the events and the members, reduced to small arrays."""

from typing import Any

from sigsift.ensembles.members import Member
from sigsift.features.base import last_step
from sigsift.workflow.job import Job


def diagnose(job: Job, members: list[Member]) -> dict[str, Any]:
    """Plain values for the run folder."""
    return {
        "learning_curves": [getattr(last_step(m.estimator), "learning_curve_", {}) for m in members]
    }
