"""From DATA and options to a source and settings, all checked before an event is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sigsift.analysis.paths import expand
from sigsift.analysis.schema import USER_KEYS, Analysis
from sigsift.analysis.settings import Settings
from sigsift.analysis.toml_file import is_analysis_file, read_analysis, read_settings
from sigsift.errors import InputError, suggest
from sigsift.reading.frames import are_samples, samples_of
from sigsift.reading.opening import open_inputs, open_source
from sigsift.reading.source import Source
from sigsift.runs.manifest import Stated
from sigsift.storage.atomic import checksum

Options = Mapping[str, Any]  # a command's, by their names in Python


@dataclass(frozen=True)
class Request:
    """What a user asked for. `stated` is the analysis.toml, if there is one."""

    source: Source
    settings: Settings
    stated: Stated | None


def sorted_options(command: str, options: Options) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the options that were given: the settings, and the keys of the analysis."""
    given = {key: value for key, value in options.items() if value is not None}
    keys = [key for key in USER_KEYS if key not in ("files", "samples", "eras", "histograms")]
    known = [*Settings.model_fields, *keys]
    if unknown := [key for key in given if key not in known]:
        raise InputError(f"{command} has no option {unknown[0]!r}. {suggest(unknown[0], known)}")
    settings = {key: value for key, value in given.items() if key in Settings.model_fields}
    return settings, {key: value for key, value in given.items() if key in keys}


def overridden(analysis: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    """Return an analysis under options. `--fit` asks for a fit, and leaves a `[fit]` table as it is."""
    has_fit = keys.get("fit") is True and analysis["fit"]
    return analysis | keys | ({"fit": has_fit} if has_fit else {})


def read_stated(data: str | Path) -> tuple[Stated, Settings]:
    """Return an analysis.toml as a run records it, and its settings with their own types."""
    analysis, model = read_analysis(data)
    settings, path = read_settings(data, model), expand(str(data))[0]
    stated = Stated(
        path=str(path),
        checksum=checksum(path),
        analysis=analysis,
        settings=settings.as_typed(),
        keys=sorted(analysis.model_fields_set | settings.model_fields_set),
    )
    return stated, settings


def describe(command: str, data: Any, options: Options) -> Request:
    """Options go before what an analysis.toml says."""
    model_options, keys = sorted_options(command, options)
    if not is_analysis_file(data):
        settings = Settings.checked(model_options, "The options")
        if are_samples(data, [keys.get("signal")]):
            keys = _with_samples(data, keys)
        analysis = Analysis.checked(keys, "The options")
        analysis.check_counts("The analysis")
        return Request(open_source(data, analysis), settings, None)
    stated, settings = read_stated(data)
    # The file's parameters are for the file's model.
    kept = (
        settings.parameters if model_options.get("model", settings.model) == settings.model else {}
    )
    model_options["parameters"] = kept | model_options.get("parameters", {})
    settings = Settings.checked(settings.model_dump() | model_options, "The options")
    analysis = Analysis.checked(
        overridden(stated.analysis.model_dump(), keys), f"{data} with the options"
    )
    analysis.check_counts(f"{data} with the options")
    return Request(Source(analysis, open_inputs(analysis)), settings, stated)


def _with_samples(frames: Mapping[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    """Of a dictionary of data frames, `signal` names one."""
    if unfit := [key for key in ("label", "friends") if keys.get(key)]:
        raise InputError(
            f"A dictionary of data frames, each a sample, takes no {unfit[0]}. Drop it."
        )
    return keys | {"signal": None, "samples": samples_of(frames, keys.get("signal"), {})}
