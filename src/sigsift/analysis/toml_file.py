"""Read an analysis.toml."""

import glob
import tomllib
from pathlib import Path
from typing import Any

from sigsift.analysis.limits import MAX_ANALYSIS_BYTES
from sigsift.analysis.paths import expand, split_suffix
from sigsift.analysis.schema import Analysis
from sigsift.errors import InputError


def is_analysis_file(data: object) -> bool:
    """Whether DATA names one."""
    return isinstance(data, str | Path) and Path(data).suffix.lower() == ".toml"


def read_analysis(name: str | Path) -> tuple[Analysis, dict[str, Any]]:
    """The analysis, with its paths made independent of the working folder, and its `[model]` table."""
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
    analysis = Analysis.checked(values, str(path))
    if not (analysis.files or analysis.samples):
        raise InputError(
            f"{path} names no events. Give `files` and `label`, or a [samples.NAME] table for each process."
        )

    def placed(files: list[str]) -> list[str]:
        return [
            spec if split_suffix(spec)[0] == "higgsml" else _beside(path, spec) for spec in files
        ]

    samples = {
        name: sample.changed(files=placed(sample.files))
        for name, sample in analysis.samples.items()
    }
    table = (
        {"name": model}
        if isinstance(model, str)
        else {key.casefold(): value for key, value in model.items()}
    )
    return analysis.changed(files=placed(analysis.files), samples=samples), table


def _beside(path: Path, spec: str) -> str:
    """A file's name as it is; for a glob, with the folder's own brackets and stars escaped."""
    own = Path(spec).expanduser()
    exact = glob.escape(spec) == spec or Path(split_suffix(str(path.parent / own))[0]).exists()
    return str((path.parent if exact else Path(glob.escape(str(path.parent)))) / own)
