"""Findings that make a result wrong if they are true. A heuristic finds them, so a user may overrule it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sigsift.analysis.schema import Allowance
from sigsift.errors import InputError

_MOST_SAID = 3


@dataclass(frozen=True)
class Fault:
    """`text` names the cause and the way out. The key `allow` overrules a fault by its `code`."""

    code: Allowance
    text: str

    def __str__(self) -> str:
        return self.text


Finding = Fault | str  # a plain text is a warning, since only the user knows whether it matters


def settled(findings: Iterable[Finding], allowed: Collection[str]) -> list[str]:
    """Refuse any fault that isn't `allowed`, and return the texts of all other findings."""
    findings = list(dict.fromkeys(findings))
    faults = [
        finding
        for finding in findings
        if isinstance(finding, Fault) and finding.code not in allowed
    ]
    if faults:
        said = faults[:_MOST_SAID]
        codes = list(dict.fromkeys(fault.code for fault in said))
        key = "allow = [" + ", ".join(f'"{code}"' for code in codes) + "]"
        flags = " ".join(f"--allow {code}" for code in codes)
        texts = " ".join(fault.text for fault in said)
        raise InputError(f"{texts} If this guard is mistaken, go on with {key}, or {flags}.")
    return list(map(str, findings))
