"""`export --to hepdata`: all results of a fit as one submission."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sigsift.assessment.fit_sentences import fit_sentences
from sigsift.assessment.metrics import SIMULATED
from sigsift.assessment.scan import headline_of_scan, seen_in
from sigsift.errors import InputError, check_choice
from sigsift.export import hepdata
from sigsift.report.fit_findings import FitFindings, file_stem
from sigsift.runs.folder import RunFolder, appearing_whole
from sigsift.storage.atomic import check_target, write_bytes


def export_hepdata(
    findings: FitFindings, output: Path, hypothesis: str | None, caveats: list[str]
) -> dict[str, Any]:
    """Write a submission into a new folder, or as a new .zip file.

    It has the results and the workspace of every hypothesis, and the details of the drawn ones
    or of the one that is named.
    """
    if not findings.entries:
        raise InputError("HEPData takes a fit's results. Add one with `sigsift assess --fit`.")
    if hypothesis is not None:
        check_choice("The hypothesis", hypothesis, findings.entries)
    if any(entry.get("injected") for entry in findings.entries.values()):
        raise InputError(
            "This fit is of injected data, which are no result. Export one without --inject."
        )
    if output.is_file() or (output.is_dir() and any(output.iterdir())):
        raise InputError(
            f"{output} exists, and would be lost. Name a new folder, or a new .zip file."
        )

    workspaces = {
        f"workspace{findings.of_hypothesis(name)[0]}.json": (
            f"The pyhf workspace of {name}.",
            fit.workspace,
        )
        for name, fit in findings.results.items()
        if fit.workspace
    }
    tables = list(_tables(findings, [hypothesis] if hypothesis else findings.drawn))
    said = (
        headline_of_scan(findings.scan) if findings.scan else fit_sentences(dict(findings.entries))
    )
    comment = " ".join([*[SIMULATED] * findings.simulated, *caveats, *said])
    _write(hepdata.submission(tables, workspaces, comment), output)
    summary = f"Wrote {output}, with {len(tables)} tables. Add their keywords before you upload it."
    return {
        "output": str(output),
        "simulated": findings.simulated,
        "summary": f"{SIMULATED}\n" * findings.simulated + summary,
        "tables": [table.name for table in tables],
    }


def _tables(findings: FitFindings, hypotheses: list[str]) -> Iterator[hepdata.DataTable]:
    tables = (table for table in findings.tables(hypotheses) if table.rows)
    yield from (hepdata.of_result(t) for t in tables if not t.name.startswith("correlations"))
    for name in hypotheses:
        fit, entry, (ending, whose) = (
            findings.results[name],
            findings.entries[name],
            findings.of_hypothesis(name),
        )
        for key, channel in fit.channels.items():
            unit = findings.title(channel.variable or "")[2]
            yield hepdata.of_channel(file_stem("channel", key) + ending, key, channel, fit, unit)
        matrix = (seen_in(entry) or entry).get("correlations") or {}
        yield from hepdata.of_correlations(f"correlations{ending}", whose, matrix)


def _write(files: dict[str, str], output: Path) -> None:
    if output.suffix.lower() == ".zip":
        check_target(output)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        write_bytes(output, buffer.getvalue())
        return
    with appearing_whole(RunFolder(output)) as partial:
        for name, text in files.items():
            write_bytes(partial / name, text.encode())
