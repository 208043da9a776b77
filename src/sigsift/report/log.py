"""What a command says of a result while it runs."""

import logging
from collections.abc import Sequence

from sigsift.assessment.metrics import Metrics

logger = logging.getLogger(__name__)


def announce(metrics: Metrics, known: Sequence[str] = ()) -> None:
    """Log what a user should know beside the result, but not the `known` warnings again."""
    if metrics.negative_share:
        share = metrics.negative_share_selected
        more = "" if share is None else f", and {share:.1%} of those above the cut"
        logger.info("Negative weights: %s of the events%s.", f"{metrics.negative_share:.1%}", more)
    for name, row in metrics.samples.items():
        above = (
            f"; above the cut {row['selected_yield']:.6g} from {row['selected_events']:,}"
            if "selected_yield" in row
            else ""
        )
        logger.info(
            "Yield of %s: %.8g from %s events%s.", name, row["yield"], f"{row['events']:,}", above
        )
    for warning in metrics.warnings:
        if warning not in known:
            logger.warning("%s", warning)
