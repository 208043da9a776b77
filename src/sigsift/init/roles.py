"""Tell simulation from collision data. Where that can't be told, the role is left to the user.

Collision data with the role of a signal or a background would be trained on and shown.
"""

from collections.abc import Sequence
from pathlib import PurePath

from sigsift.checks.features import TRUTH, suspicion
from sigsift.init.probes import column_in, probe, quoted
from sigsift.reading import frameworks
from sigsift.reading.frameworks import Framework, fits
from sigsift.tables.base import Table

_PROBED_COLUMNS = 10


def is_named_like_data(name: str) -> bool:
    """Tell whether the name of a file or a sample suggests collision data."""
    return fits(frameworks.DATA_NAMES, name)


def file_name(table: Table) -> str:
    """Return the name of a table's file, without its folder and its last suffix."""
    return PurePath(table.path.name if table.path else table.name).stem


def shows_simulation(table: Table, framework: Framework) -> bool:
    """Tell whether a table has what collision data lack.

    That is its framework's mark, a weight other than 0 and 1, or generator truth that varies. Some
    frameworks fill all of those with constants in collision data.
    """
    if framework.simulated and column_in([table], framework.simulated):
        return True
    numeric = [name for name in table.columns if table.depth(name) in (0, 1)]
    weights = [name for name in numeric if fits(frameworks.EVENT_WEIGHTS, name)]
    truths = [n for n in numeric if suspicion(n) == TRUTH or fits(framework.truth, n)]
    texts = {
        quoted(name) + "[0]" * (table.depth(name) or 0): name in weights
        for name in (*weights[:_PROBED_COLUMNS], *truths[:_PROBED_COLUMNS])
    }
    return any(
        found.varies or (texts[text] and bool(found.values - {0, 1, -float("inf")}))
        for text, found in probe(texts, [table]).items()
    )


def holds_both(tables: Sequence[Table], is_simulated: Sequence[bool]) -> bool:
    """Tell whether one glob seems to take in collision data and simulation."""
    names = {is_named_like_data(file_name(table)) for table in tables}
    return len(names) > 1 or len(set(is_simulated)) > 1
