"""Read an analysis.toml."""

import glob
import tomllib
from pathlib import Path
from typing import Any

from sigsift.analysis.limits import MAX_ANALYSIS_BYTES
from sigsift.analysis.paths import expand, is_own_tree, is_relative, split_suffix
from sigsift.analysis.samples import Sample
from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.errors import InputError
from sigsift.storage.remote import is_url

_MODEL_KEYS = {"name": "model", "set": "parameters"}


def is_analysis_file(data: object) -> bool:
    """Tell whether DATA names an analysis.toml."""
    return isinstance(data, str | Path) and Path(data).suffix.lower() == ".toml"


def read_analysis(name: str | Path) -> tuple[Analysis, dict[str, Any]]:
    """Return the analysis, with its paths made independent of the working folder, and its `[model]` table."""
    path = expand(str(name))[0]
    if path.stat().st_size > MAX_ANALYSIS_BYTES:
        raise InputError(
            f"{path} is past the limit of {MAX_ANALYSIS_BYTES:,} bytes. List its files by globs."
        )
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} isn't valid TOML in UTF-8: {error}. Correct it, or start from `sigsift init`."
        ) from error
    model: Any = next((values.pop(key) for key in list(values) if key.casefold() == "model"), {})
    if not isinstance(model, str | dict):
        raise InputError(f"{path}: model must be a name or a table, but is {model!r}.")
    table = {"name": model} if isinstance(model, str) else model
    table = {key.casefold(): value for key, value in table.items()}
    if "decorrelate" in table:  # the readers need it, so the analysis holds it
        if "decorrelate" in map(str.casefold, values):
            raise InputError(f"{path} gives decorrelate twice. Keep the one in [model].")
        values["decorrelate"] = table.pop("decorrelate")
    if "language" in map(str.casefold, values):
        raise InputError(
            f"{path}: there is no key 'language'. Remove it; a saved run keeps its own."
        )
    analysis = Analysis.checked(values, str(path))
    analysis.check_counts(str(path))
    if not (analysis.files or analysis.samples):
        raise InputError(
            f"{path} names no events. Give `files` and `label`, or a [samples.NAME] table for each process."
        )
    return placed_in(path.parent, analysis), table


def read_settings(name: str | Path, table: dict[str, Any]) -> Settings:
    """Return the settings in the `[model]` table of the file `name`."""
    values = {_MODEL_KEYS.get(key, key): value for key, value in table.items()}
    settings = Settings.checked(values, f"{name}, [model]")
    if settings.unblind:
        raise InputError(
            f"{name} can't unblind. Remove that key, and give --unblind when the time has come."
        )
    if settings.inject:
        raise InputError(f"{name} can't inject. Remove that key, and give --inject to `assess`.")
    return settings


def placed_in(folder: Path, analysis: Analysis) -> Analysis:
    """Return the analysis, with its relative paths taken from `folder`."""

    def paths(section: Analysis | Sample) -> dict[str, list[str]]:
        return {
            "files": [within(folder, spec) for spec in section.files],
            "friends": [_friend_within(folder, spec) for spec in section.friends],
        }

    samples = {name: sample.changed(**paths(sample)) for name, sample in analysis.samples.items()}
    systematics = {
        name: systematic.with_files(lambda spec: within(folder, spec))
        for name, systematic in analysis.systematics.items()
    }
    histograms = {
        channel: {
            name: [within(folder, spec) for spec in specs] for name, specs in histogram.items()
        }
        for channel, histogram in analysis.histograms.items()
    }
    return analysis.changed(
        **paths(analysis), samples=samples, systematics=systematics, histograms=histograms
    )


def within(folder: Path, spec: str) -> str:
    """Return a file's name from `folder`; for a glob, with the folder's brackets and stars escaped."""
    if not is_relative(spec):
        return spec if is_url(spec) else str(Path(spec).expanduser())
    path = Path(spec)
    exact = glob.escape(spec) == spec or Path(split_suffix(str(folder / path))[0]).exists()
    return str((folder if exact else Path(glob.escape(str(folder)))) / path)


def _friend_within(folder: Path, spec: str) -> str:
    """A friend is never a glob."""
    return spec if is_own_tree(spec) or is_url(spec) else str(folder / Path(spec).expanduser())
