"""The HiggsML challenge's layouts, constants and Kaggle sets."""

from collections.abc import Sequence

import numpy as np

from sigsift.analysis.columns import NamedColumns
from sigsift.analysis.physics import PhysicsObject
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError, listed
from sigsift.kinematics import HIGGSML_FEATURES, HIGGSML_OBJECTS, HIGGSML_UNDEFINED
from sigsift.stats.weights import scale_factors

SIGNAL_YIELD, BACKGROUND_YIELD = 691.9886077, 410_999.8473
SET_COLUMN = "KaggleSet"
MASS = "DER_mass_MMC"  # whose sculpting a report shows, unless another is asked for
SETS = {"training": "t", "public": "b", "private": "v", "test": "bv", "all": "tbvu"}

# Toy events carry ids from this range, so that they stay marked in any copy of their file.
TOY_IDS = range(7_700_000_000_000, 7_800_000_000_000)


def is_higgsml(table: NamedColumns) -> bool:
    """Tell whether the table has all 30 features."""
    return all(map(table.find, HIGGSML_FEATURES))


def class_factors(totals: np.ndarray) -> np.ndarray:
    """Return what takes these sums of the background's and the signal's weights to the challenge's."""
    return scale_factors(totals, np.arange(2), np.array([BACKGROUND_YIELD, SIGNAL_YIELD]))


def weight_for(weight: str | None, table: NamedColumns, kaggle_set: str | None) -> str | None:
    """Return the column that stands for a run's `weight` in another of the challenge's files.

    The layouts differ in their weight columns, and `KaggleWeight` is normalised by set.
    """
    if weight not in ("Weight", "KaggleWeight"):
        return weight
    if kaggle_set in ("training", "public", "private") and table.find("KaggleWeight"):
        return "KaggleWeight"
    return weight_column(table) or weight


def sets_beside_training(tables: Sequence[NamedColumns]) -> list[str] | None:
    """Return the sets to report on, if the tables hold the training set and more. Else None."""
    letters = [sets_in(table) for table in tables]
    present = set[str]().union(*letters)
    if "t" not in present or len(present) == 1 or not all(letters):
        return None
    return [name for name in ("public", "private") if SETS[name] in present]


def refuse_near_miss(table: NamedColumns) -> None:
    """Name the columns that keep a file from being HiggsML's, if there are only a few."""
    missing = [name for name in HIGGSML_FEATURES if not table.find(name)]
    if 0 < len(missing) < 15:
        raise InputError(
            f"{table.name} looks like HiggsML data, but has no column {listed(missing)}. "
            "Restore it, or describe the file with --label, --weight and --id."
        )


def weight_column(table: NamedColumns) -> str | None:
    """`Weight` is right across sets, and within one set both are the same once renormalised."""
    return next((name for name in ("Weight", "KaggleWeight") if table.find(name)), None)


def with_defaults(analysis: Analysis, table: NamedColumns) -> Analysis:
    """Fill in what the layout tells, around whatever the user set."""
    ignored = {name.casefold() for name in analysis.ignore}
    features = analysis.features or [n for n in HIGGSML_FEATURES if n.casefold() not in ignored]
    objects = {
        name: PhysicsObject(pt=pt, eta=eta, phi=phi)
        for name, (pt, eta, phi) in HIGGSML_OBJECTS.items()
        if {pt, eta or pt, phi} <= set(features)
    }
    return analysis.changed(
        features=features,
        objects=analysis.objects or objects,
        label=analysis.label or (None if analysis.samples else "Label"),
        weight=analysis.weight or weight_column(table),
        id=analysis.id or (["EventId"] if table.find("EventId") else []),
        missing=HIGGSML_UNDEFINED if analysis.missing is None else analysis.missing,
    )


def in_set(letters: np.ndarray, name: str, table: NamedColumns, start: int = 0) -> np.ndarray:
    """Return which rows of a `KaggleSet` column belong to the named set."""
    known = np.isin(letters, list(SETS["all"]))
    if not known.all():
        raise table.bad_cell(
            start + int(known.argmin()), SET_COLUMN, letters[known.argmin()], "t, b, v or u"
        )
    return np.isin(letters, list(SETS[name]))


def sets_in(table: NamedColumns) -> set[str]:
    """Return the letters of the Kaggle sets that a table holds."""
    column = table.find(SET_COLUMN)
    return (
        set() if column is None else set(np.unique(table.read({column: "text"})[column]).tolist())
    )


def are_toys(ids: np.ndarray, columns: Sequence[str]) -> bool:
    """Tell whether events came from `simulate`, by their ids and the columns that those are from.

    A real id or a hash may fall in the toys' range, but not most of a column called `EventId`.
    """
    marked = int(np.sum((ids >= TOY_IDS.start) & (ids < TOY_IDS.stop)))
    return [name.casefold() for name in columns] == ["eventid"] and 2 * marked > len(ids)
