"""Score files in a stream, and write the scores or a submission."""

import logging
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from sigsift.analysis.eras import ERA
from sigsift.analysis.hypotheses import Point, described, is_within
from sigsift.analysis.paths import is_relative
from sigsift.analysis.samples import MAX_PARAMETER
from sigsift.analysis.schema import Analysis
from sigsift.analysis.toml_file import is_analysis_file
from sigsift.assessment.metrics import SIMULATED
from sigsift.cleanup import scratch_folder
from sigsift.errors import InputError, check_choice
from sigsift.higgsml import layout as higgsml
from sigsift.higgsml.submission import check_unique, submission
from sigsift.learning.slopes import parametrised_in
from sigsift.reading.frames import are_samples
from sigsift.reading.input_files import Stamp, check_stamps, stamps_of
from sigsift.reading.opening import open_source
from sigsift.reading.source import Source
from sigsift.runs import provenance
from sigsift.scoring.bag import Bag
from sigsift.scoring.friends import Columns, Factors, Friend, FriendLayout, Parent, id_name
from sigsift.scoring.output_paths import Output, making_folders
from sigsift.storage import objects
from sigsift.storage.remote import Location
from sigsift.tables.writers import write_table
from sigsift.tasks import progress
from sigsift.tasks.dask_runner import connected
from sigsift.tasks.runners import LocalRunner, in_order, job_count

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client
    from numpy.typing import ArrayLike

logger = logging.getLogger(__name__)

_WORTH_WORKERS = 8_000_000  # bytes of input

Data: TypeAlias = "str | Path | Sequence[str | Path] | pd.DataFrame | Mapping[str, ArrayLike]"


@dataclass(frozen=True)
class Request:
    """What a prediction is asked for, beside the scores."""

    weights: bool = False
    variations: bool = False
    kaggle: bool = False
    names_samples: bool = False  # in its outputs' paths
    allow: Sequence[str] | str = ()


class Opened(NamedTuple):
    """The inputs of a prediction."""

    source: Source  # with as much of their samples as the request needs
    factors: Factors | None  # of a request for weights
    stamps: dict[Location, Stamp]  # from before anything was read


def open_for(request: Request, data: Data, trained: provenance.TrainedOn) -> Opened:
    """Open the inputs, and normalise them if weights are asked for."""
    if request.kaggle and (request.weights or request.variations):
        raise InputError(
            "A submission has fixed columns. Drop --kaggle, or drop --weights and --variations."
        )
    of_run, is_described = trained.analysis, is_analysis_file(data)
    if request.variations and not of_run.systematics:
        logger.warning("The run has no systematics, so there are no variations to write.")
    varies = request.variations and bool(of_run.systematics)
    if are_samples(data, of_run.samples):
        raise InputError("predict takes one data frame at a time. Give it each sample's by itself.")
    source = open_source(data, trained.located.allowing(request.allow))
    stamps = stamps_of(source.inputs)
    needs_era = bool(of_run.eras) and ERA in of_run.words_behind(
        *of_run.model_inputs, of_run.select
    )
    if not is_described and (request.weights or varies or request.names_samples or needs_era):
        source = provenance.with_samples(source, trained)
    if is_described and request.variations:
        provenance.warn_of_unused(str(data), "systematics", trained.stated or of_run)
        source = provenance.with_named_samples(source, of_run)
    if not request.weights:
        return Opened(source, None, stamps)
    provenance.check_weight(source)
    if is_described:
        provenance.warn_of_unused(str(data), "yields", of_run)
        source = source.scaled()
        provenance.warn_of_other_weights(source.analysis, of_run)
    factors = provenance.factors_for(source, trained, is_described)
    check_stamps(stamps, stamps)
    return Opened(source, factors, stamps)


def predictor_for(request: Request, layout: FriendLayout, fraction: float | None) -> "Predictor":
    """Return the predictor of friends, or of a submission.

    `fraction` is the share of rows that the run's cut selects.
    """
    for name, label in layout.systematic_labels.items():
        if label != name:
            logger.info("In the names of columns, the systematic %r is %s.", name, label)
    plain = layout.output_names[""]
    for ending, columns in layout.output_names.items():
        for name, plain_name, column in zip(layout.bag.made.shown, plain, columns, strict=True):
            if column != (plain_name + ending if ending else f"output_{name}"):
                logger.info("The column %s holds the output of the class %r.", column, name)
    for warning in layout.warnings():
        logger.warning("%s", warning)
    return Submitter(layout, fraction) if request.kaggle else Predictor(layout)


def for_workers(data: Data) -> Data:
    """Return the data with absolute paths, since a worker has another working folder."""

    def absolute(spec: str | Path) -> str | Path:
        return Path(spec).expanduser().absolute() if is_relative(str(spec)) else spec

    if isinstance(data, list | tuple):
        return [absolute(spec) for spec in data]
    return absolute(data) if isinstance(data, str | Path) else data


@dataclass(frozen=True)
class Predictor:
    """Scores raw files."""

    layout: FriendLayout

    def chunks(self, parents: Sequence[Parent]) -> Iterator[Columns]:
        """Yield one row for each input row, in order."""
        return _as_one_table(parents, _scored(self.layout, parents))


@dataclass(frozen=True)
class Submitter(Predictor):
    """Makes a submission, which alone is cut by rank: it calls the top `fraction` signal."""

    fraction: float | None

    def chunks(self, parents: Sequence[Parent]) -> Iterator[Columns]:
        """Yield the whole submission at once."""
        layout, analysis = self.layout, self.layout.analysis
        if self.fraction is None:
            raise InputError(
                "This run has no cut, so it can't write a submission. Train it with weights."
            )
        if analysis.select or len(analysis.id) > 1:
            raise InputError(
                "A submission ranks every event by one id. Train without --select and with a single --id."
            )
        name = (analysis.id or ["EventId"])[0]
        for parent in parents:
            parent.table.need(name)
        if not (analysis.id or layout.bag.split.routes):
            layout = replace(layout, analysis=analysis.changed(id=[name]))
        columns = joined(Predictor(layout).chunks(parents))
        if (name := id_name(name)) not in columns:
            raise InputError(
                "This run was trained without ids, and splits by its features. Train it with --id."
            )
        check_unique(columns[name], parents[0].table)
        return iter([submission(columns[name], columns["score"], self.fraction)])


def _scored(layout: FriendLayout, parents: Sequence[Parent]) -> Iterator[tuple[Parent, Columns]]:
    """Checks every file before the first is read."""
    friends = [Friend(parent, layout) for parent in parents]
    leaks, toys = layout.bag.leak_check(), False
    for number, (parent, friend) in enumerate(zip(parents, friends, strict=True)):
        for block, is_new, columns in friend:
            leaks.add(block.features[is_new], block.keys[is_new])
            toys = toys or higgsml.are_toys(block.keys, list(block.ids))
            yield parent, columns
            share = (block.scope.start + len(block)) / (parent.table.rows or np.inf)
            progress.report((number + share) / len(parents))
        check_stamps(layout.stamps, parent.table.files)
    if toys:
        logger.info(SIMULATED)
    for warning in layout.bag.leak_warnings(leaks, layout.analysis.allow):
        logger.warning("%s", warning)


def _as_one_table(
    parents: Sequence[Parent], chunks: Iterable[tuple[Parent, Columns]]
) -> Iterator[Columns]:
    """Refuses chunks that differ in their columns, or have no rows at all."""
    names: list[str] = []
    rows = 0
    for parent, columns in chunks:
        names = names or list(columns)
        if names != list(columns):
            raise InputError(
                f"Only some of the files have the id, as {parent.table.name} shows. Score them apart."
            )
        rows += len(columns["score"])
        yield columns
    # A skim may have no entries, and its output is then empty too.
    if not (rows or all(parent.table.path and parent.table.rows == 0 for parent in parents)):
        raise InputError(
            f"{parents[0].table.name} has no events to score. Check the file and its suffix."
        )


def joined(chunks: Iterable[Columns]) -> Columns:
    """Join chunks into whole columns."""
    parts = list(chunks)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def write_outputs(
    predictor: Predictor, outputs: Sequence[Output], scheduler: "str | Client | None"
) -> None:
    """Check every input, and then write each file whole or not at all."""
    for output in outputs:
        for parent in output.parents:
            Friend(parent, predictor.layout)
    parents, layout = [p for output in outputs for p in output.parents], predictor.layout
    cores, can_split = job_count(layout.jobs), not isinstance(predictor, Submitter)
    with progress.bar("Scoring"):
        if can_split and scheduler is not None:
            with connected(scheduler) as runner:
                results = runner(_score_input, replace(layout, jobs=1), parents)
                _write_in_order(in_order(results), outputs)
        elif can_split and min(len(parents), cores) > 1 and _are_large(parents):
            with scratch_folder() as scratch:  # so that memory doesn't grow with the files
                shared = replace(layout, jobs=max(1, cores // len(parents))), scratch
                workers = LocalRunner(cores, without_gpu=True)
                saved = in_order(workers(_score_to_disk, shared, list(enumerate(parents))))
                with closing(saved):
                    _write_in_order((map(_taken, paths) for paths in saved), outputs)
        else:
            for number, output in enumerate(outputs):
                with progress.portion(number / len(outputs), (number + 1) / len(outputs)):
                    _write(output.path, predictor.chunks(output.parents))


def _write_in_order(
    results: Generator[Iterable[Columns], None, None], outputs: Sequence[Output]
) -> None:
    """`results` has the chunks of each input in turn."""
    with closing(results):
        for output in outputs:
            chunks = ((parent, chunk) for parent in output.parents for chunk in next(results))
            _write(output.path, _as_one_table(output.parents, chunks))


def _are_large(parents: Sequence[Parent]) -> bool:
    """Whether they are worth the seconds that starting workers takes. A remote file always is."""
    paths = {parent.table.path for parent in parents}
    if None in paths:
        return False
    return (
        sum(path.stat().st_size if isinstance(path, Path) else _WORTH_WORKERS for path in paths)
        >= _WORTH_WORKERS
    )


def _score_to_disk(shared: tuple[FriendLayout, Path], task: tuple[int, Parent]) -> list[Path]:
    (layout, scratch), (number, parent), paths = shared, task, list[Path]()
    for _, columns in _scored(layout, [parent]):
        paths.append(scratch / f"{number}-{len(paths)}")
        objects.save(paths[-1], columns)
    return paths


def _taken(path: Path) -> Columns:
    columns: Columns = objects.load(path)
    path.unlink()
    return columns


def _score_input(layout: FriendLayout, parent: Parent) -> list[Columns]:
    return [columns for _, columns in _scored(layout, [parent])]


def _write(path: Path, chunks: Iterable[Columns]) -> None:
    with making_folders(path):
        write_table(path, chunks)


def chosen(
    bag: Bag,
    analysis: Analysis,
    cuts: Mapping[str, float | None],
    at: Mapping[str, float] | None,
    hypothesis: str | None,
) -> tuple[Bag, float | None]:
    """Return the bag and its cut for a hypothesis, or at some values. Only a hypothesis has a cut."""
    scan, chains = analysis.hypotheses, bag.made.discriminants
    if hypothesis is not None:
        if at is not None:
            raise InputError("--at and --hypothesis both say which signal to score. Drop one.")
        check_choice("The hypothesis", hypothesis, cuts)
        return bag.for_hypothesis(hypothesis), cuts[hypothesis]
    first = bag.made.hypothesis
    if at is None:
        if len(scan) > 1:
            logger.warning(
                "`score` and `selected` are for %s. Each hypothesis has its own output column, "
                "and --hypothesis or --at picks another.",
                described(scan[first].parameters),
            )
        return bag, cuts[first]
    fitted = parametrised_in(bag.estimators[0])
    point = _point_of(at, analysis, fitted.trained_ if fitted else [])
    name = next((name for name, hypothesis in scan.items() if hypothesis.point == point), None)
    if name is None and not all(chain.is_plain for chain in chains.values()):
        raise InputError(
            "A decorrelated or robust score is fitted for each hypothesis, and none has "
            f"{described(dict(zip(analysis.parameters, point, strict=True)))}. Add a signal sample "
            "there with train = false, and run `sigsift assess`."
        )
    if cuts.get(name or "") is None and cuts[first] is not None:
        logger.warning(
            "No hypothesis has these values, so there is no cut: `selected` is only the preselection."
        )
    return bag.at(point, name), cuts.get(name or "")


def _point_of(at: Mapping[str, Any], analysis: Analysis, trained: Sequence[Point]) -> Point:
    """The values that a user gave for a scan's parameters, in their order."""
    if not (names := analysis.parameters):
        raise InputError("--at needs a run whose signals have `parameters`, and this one has none.")
    try:
        point = tuple(float(at[name]) for name in names)
    except (KeyError, TypeError, ValueError):
        point = ()
    if len(point) != len(at) or not point or not (np.abs(point) < MAX_PARAMETER).all():
        example = described(dict(zip(names, trained[0], strict=True)))
        raise InputError(
            f"--at takes a number for each parameter, as in {example}, but got {dict(at)}."
        )
    if not is_within(point, trained):
        ranges = (f"{n} {min(v):g} to {max(v):g}" for n, *v in zip(names, *trained, strict=True))
        logger.warning(
            "%s lies outside the trained range (%s), so these scores may be poor.",
            described(dict(zip(names, point, strict=True))), ", ".join(ranges),
        )  # fmt: skip
    return point
