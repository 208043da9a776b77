"""Write the manual's pages of keys and of options, from the schema and from the commands.

python tools/reference.py
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer
from pydantic.fields import FieldInfo

from sigsift.analysis import eras, fit, physics, plots, samples, schema, settings, systematics
from sigsift.analysis.section import Section
from sigsift.cli.main import app

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by tools/reference.py. Change the docstrings, and run `make docs`. -->"

# Each table's heading, its place in the file, its class, and the guide that explains it.
TABLES: list[tuple[str, str, type[Section], str]] = [
    ("The analysis", "Above the first `[table]`", schema.Analysis, "[Weights, ids and guards](analysis.md)"),
    ("Samples", "`[samples.NAME]`", samples.Sample, "[Samples](samples.md)"),
    ("The sum of weights", "A sample's `sum_of_weights`", samples.WeightSum, "[Samples](samples.md)"),
    ("From data", "A sample's `from_data`", samples.FromData, "[Backgrounds from data](from-data.md)"),
    ("Eras", "`[eras.NAME]`", eras.Era, "[Eras and channels](eras.md)"),
    ("Systematics", "`[systematics.NAME]`", systematics.Systematic, "[Systematics](systematics.md)"),
    ("Variations", "A systematic's `up` or `down`", systematics.Variation, "[Systematics](systematics.md#up-and-down)"),
    ("Definitions", "`[define.NAME]`", physics.Definition, "[Particles](objects.md)"),
    ("Objects", "`[objects.NAME]`", physics.PhysicsObject, "[Particles](objects.md#objects)"),
    ("Collections", "`[collections.NAME]`", physics.Collection, "[Particles](objects.md#collections)"),
    ("The model", '`[model]`, or just `model = "NAME"`', settings.Settings, "[Models](models.md)"),
    ("The fit", "`[fit]`", fit.Fit, "[The fit](fit.md)"),
    ("Channels", "`[fit.channels.NAME]`", fit.ChannelSettings, "[Eras and channels](eras.md#channels)"),
    ("Plots", "`[plots]`", plots.Plots, "[The report](report.md#labels-and-axes)"),
]  # fmt: skip
_IN_THE_MODEL_TABLE = {"model": "name", "parameters": "set", "unblind": None, "inject": None}


def keys_page() -> Iterator[str]:
    """Yield the paragraphs of the page that lists every key of an analysis.toml."""
    yield "# The keys of analysis.toml"
    yield (
        "Paths are relative to the file, which is UTF-8. Keys may be in any letter case, and a list "
        "of one may be a plain string. A mistyped key gets a suggestion. An [option](options.md) of "
        "the same name overrides a key."
    )
    for heading, place, section, guide in TABLES:
        renamed = _IN_THE_MODEL_TABLE if section is settings.Settings else {}
        fields = {renamed.get(key, key): section.model_fields[key] for key in section.user_keys()}
        rows = [[f"`{key}`", _default(own), own.description] for key, own in fields.items() if key]
        yield from (f"## {heading}", f"{place}. See {guide}.")
        yield _table(["Key", "Default", "Meaning"], rows)


def options_page() -> Iterator[str]:
    """Yield the paragraphs of the page that lists every command with its options."""
    yield "# The options of each command"
    yield "`sigsift COMMAND --help` prints the same. [Commands](commands.md) says what each writes."
    commands: dict[str, Any] = typer.main.get_command(app).commands  # type: ignore[attr-defined]
    for name, command in commands.items():
        rows = [[_spelling(own), getattr(own, "help", None) or ""] for own in command.params]
        yield from (f"## {name}", " ".join(command.help.split()))
        yield _table(["Argument", "Meaning"], rows)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    if isinstance(field.default, bool):
        return f"`{str(field.default).lower()}`"
    if isinstance(field.default, int | float):
        return f"{field.default:,g}"
    return f"`{field.default}`" if isinstance(field.default, str) else ""


def _spelling(parameter: Any) -> str:
    value = (
        "" if getattr(parameter, "is_flag", False) else parameter.metavar or parameter.name.upper()
    )
    flags = ", ".join(
        flag for flag in (*parameter.opts, *parameter.secondary_opts) if flag[0] == "-"
    )
    return f"`{f'{flags} {value}'.strip().replace('|', '/')}`"


def _table(header: list[str], rows: list[Any]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(" ".join(c.split()) for c in line) + " |" for line in lines)


def pages() -> dict[Path, str]:
    """Return the text of each generated page."""
    made = {"keys.md": keys_page(), "options.md": options_page()}
    return {DOCS / name: "\n\n".join([NOTICE, *parts]) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
