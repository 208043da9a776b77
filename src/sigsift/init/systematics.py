"""The systematics that the names of the branches suggest, in the conventions of the frameworks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sigsift.tables.base import Table


class Proposal(NamedTuple):
    """A systematic's name, its keys, and a remark on them."""

    name: str
    keys: dict[str, Any]
    remark: str


# A nominal column's pattern, and those of its twins up and down.
_TWINS = (
    ("*_NOSYS", "*_{source}__1up", "*_{source}__1down"),
    ("*_nom", "*_{source}Up", "*_{source}Down"),
    ("*", "*_{source}Up", "*_{source}Down"),
    ("*", "*_{source}_UP", "*_{source}_DOWN"),
)
_WEIGHTS = {"puWeight": "pileup", "L1PreFiringWeight_Nom": "prefiring"}
_SETS = {
    "LHEScaleWeight": Proposal(
        "scale",
        {"envelope": [f"LHEScaleWeight[{number}]" for number in (0, 1, 3, 5, 7, 8)]},
        "Of nine members, these leave out the central one and the two with opposed scales.",
    ),
    "LHEPdfWeight": Proposal(
        "pdf",
        {"hessian": "LHEPdfWeight[1:101]"},
        "This leaves out the central member and those of αs. For a set of replicas, say `replicas`.",
    ),
}


def proposals(tables: Mapping[str, Sequence[Table]]) -> Iterator[Proposal]:
    """Yield what the tables of the simulated samples have. One that only some have names them."""
    by_name: dict[str, tuple[Proposal, list[str]]] = {}
    for sample, table in tables.items():
        for proposal in _of_columns(next((t for t in table if t.rows != 0), table[0]).columns):
            by_name.setdefault(proposal.name, (proposal, []))[1].append(sample)
    for proposal, samples in by_name.values():
        named = {"samples": samples} if len(samples) < len(tables) else {}
        yield proposal._replace(keys=named | proposal.keys)


def _of_columns(columns: Sequence[str]) -> Iterator[Proposal]:
    known = set(columns)
    for nominal, up, down in _TWINS:
        if sources := _sources(known, nominal, up):
            keys = {f'up.columns."{nominal}"': up}
            if _sources(known, nominal, down):
                keys[f'down.columns."{nominal}"'] = down
            yield Proposal("{source}", keys, f"Its sources: {', '.join(sources[:12])}.")
            break
    for column, name in _WEIGHTS.items():
        stem = column.removesuffix("Nom")
        down = next((stem + end for end in ("Down", "Dn") if stem + end in known), "")
        if down and {column, f"{stem}Up"} <= known:
            keys = {f"up.columns.{column}": f"{stem}Up", f"down.columns.{column}": down}
            yield Proposal(name, keys, f"It takes effect if `weight` has {column}.")
    yield from (proposal for column, proposal in _SETS.items() if column in known)
    if "PSWeight" in known:
        for name, (up_at, down_at) in {"isr": (0, 2), "fsr": (1, 3)}.items():
            keys = {"up.factor": f"PSWeight[{up_at}]", "down.factor": f"PSWeight[{down_at}]"}
            yield Proposal(name, keys, "Check the order of PSWeight in its branch's title.")


def _sources(columns: set[str], nominal: str, twin: str) -> list[str]:
    ending, sources = twin.rpartition("}")[2], set()
    for column in columns:
        for cut in reversed(list(re.finditer("_", column))) if column.endswith(ending) else ():
            source = column[cut.end() : -len(ending)]
            if source and nominal.replace("*", column[: cut.start()]) in columns:
                sources.add(source)
                break
    return sorted(sources)
