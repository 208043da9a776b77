"""`init`: write an analysis.toml, and say at once if `check` would refuse it."""

import logging
from collections.abc import Sequence
from pathlib import Path

from sigsift.errors import InputError
from sigsift.init.template import write_template
from sigsift.workflow.checking import check

logger = logging.getLogger(__name__)


def start_analysis(specs: Sequence[str], output: Path) -> None:
    """Some inputs allow no analysis, as when their events repeat. The file is still of use."""
    if doubt := write_template(specs, output):
        logger.warning("%s", doubt)
        return
    try:
        warnings = check(output).warnings
    except InputError as error:
        warnings = [f"`sigsift check` refuses {output} as it stands. {error}"]
    for warning in warnings:
        logger.warning("%s", warning)
