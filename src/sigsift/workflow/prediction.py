"""Score files in a stream, and write the scores or a submission."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sigsift.analysis.schema import ENTRY, Analysis
from sigsift.errors import InputError
from sigsift.higgsml import layout as higgsml
from sigsift.higgsml.submission import check_unique, submission
from sigsift.inference.metrics import SIMULATED
from sigsift.reading.blocks import Block, BlockReader
from sigsift.reading.source import Input, Source
from sigsift.stats.cuts import passes
from sigsift.tables.writers import write_table
from sigsift.tasks import progress
from sigsift.tasks.runners import Runner, in_order
from sigsift.workflow.model import Bag

logger = logging.getLogger(__name__)

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Predictor:
    """All that it takes to score raw files."""

    bag: Bag
    analysis: Analysis
    cut: float | None
    jobs: int | None = -1

    def readers(self, inputs: Iterable[Input]) -> list[BlockReader]:
        """Check every file before the first is read."""
        return [
            BlockReader(item, self.analysis, labelled=False, keyed=self.bag.split.routes)
            for item in inputs
        ]

    def chunks(self, readers: list[BlockReader], may_be_empty: bool = False) -> Iterator[Columns]:
        """One row for each input row, in order."""
        rows, leaks = 0, self.bag.leak_check()
        names: list[str] = []
        toys = False
        for number, reader in enumerate(readers):
            table = reader.item.table
            for block in reader:
                columns = self._columns(block)
                if (names := names or list(columns)) != list(columns):
                    raise InputError(
                        f"Only some of the files have the id, as {table.name} shows. Score them apart."
                    )
                rows += len(block.rows)
                leaks.add(block.features[block.passed], block.keys[block.passed])
                toys = toys or higgsml.are_toys(block.keys, list(block.ids))
                yield columns
                progress.report(
                    (number + block.rows.max(initial=0) / (table.rows or np.inf)) / len(readers)
                )
        # A skim may have no entries, and its friend tree is then empty too.
        if not (rows or may_be_empty or all(reader.item.table.tree for reader in readers)):
            raise InputError(
                f"{readers[0].item.table.name} has no events to score. Check the file and its suffix."
            )
        if toys:
            logger.info(SIMULATED)
        for warning in leaks.warnings():
            logger.warning("%s", warning)

    def _columns(self, block: Block) -> Columns:
        scores, rows = np.full(len(block.rows), np.nan, np.float32), block.passed
        scores[rows] = self.bag.score(block.features[rows], block.keys[rows], self.jobs)
        # Without a cut, `selected` can only say whether the event passed the analysis's selection.
        selected = rows if self.cut is None else passes(scores, self.cut)
        columns = {_output_name(name): values for name, values in block.ids.items()}
        columns |= {"score": scores, "selected": selected}
        has_selection = self.analysis.select or any(
            s.select for s in self.analysis.samples.values()
        )
        return columns | {"preselected": rows} if has_selection else columns


def _output_name(id_column: str) -> str:
    """An id keeps its name, unless that is one of the output's own or no name for a branch."""
    if id_column == ENTRY:
        return "entry"
    taken = id_column in ("score", "selected", "preselected")
    return f"id_{id_column}" if taken else id_column


def joined(chunks: Iterable[Columns]) -> Columns:
    """Whole columns."""
    parts = list(chunks)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def write_from(
    runner: Runner,
    predictor: Predictor,
    readers: list[BlockReader],
    outputs: list[tuple[Path, Source]],
) -> None:
    """Score each input as a task, and write the results in the inputs' order."""
    results = in_order(
        runner(_score_input, replace(predictor, jobs=1), [reader.item for reader in readers])
    )
    with closing(results):
        for path, source in outputs:
            write_table(path, (chunk for _ in source.inputs for chunk in next(results)))


def _score_input(predictor: Predictor, item: Input) -> list[Columns]:
    return list(predictor.chunks(predictor.readers([item]), may_be_empty=True))


def kaggle_columns(predictor: Predictor, source: Source, fraction: float | None) -> Columns:
    """A submission, which alone is cut by rank: it calls the top `fraction` signal."""
    if fraction is None:
        raise InputError(
            "This run has no cut, so it can't write a submission. Train it with weights."
        )
    if predictor.analysis.select or len(predictor.analysis.id) > 1:
        raise InputError(
            "A submission ranks every event by one id. Train without --select and with a single --id."
        )
    name = (predictor.analysis.id or ["EventId"])[0]
    for item in source.inputs:
        item.table.need(name)
    analysis = (
        predictor.analysis
        if predictor.analysis.id or predictor.bag.split.routes
        else predictor.analysis.changed(id=[name])
    )
    predictor = Predictor(predictor.bag, analysis, predictor.cut, predictor.jobs)
    columns = joined(predictor.chunks(predictor.readers(source.inputs)))
    if (name := _output_name(name)) not in columns:
        raise InputError(
            "This run was trained without ids, and splits by its features. Train it with --id."
        )
    check_unique(columns[name], source.inputs[0].table)
    return submission(columns[name], columns["score"], fraction)


def plan_outputs(output: Path, source: Source) -> list[tuple[Path, Source]]:
    """Each file to write, with its inputs."""
    outputs = [(output, source)]
    if "{stem}" in output.name:
        stems = [
            Path(Path(item.table.path or "events").name.removesuffix(".gz")).stem
            for item in source.inputs
        ]
        for stem in (stem for stem, count in Counter(stems).items() if count > 1):
            raise InputError(
                f"Several inputs are called {stem!r}, so their outputs would collide. Score them apart."
            )
        outputs = [
            (output.with_name(output.name.replace("{stem}", stem)), replace(source, inputs=[item]))
            for stem, item in zip(stems, source.inputs, strict=True)
        ]
    return outputs
