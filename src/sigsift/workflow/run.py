"""A finished run, opened from its folder."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sigsift.assessment.metrics import FigureOfMerit, Metrics, measure
from sigsift.errors import InputError, check_choice
from sigsift.events import Events
from sigsift.higgsml import layout as higgsml
from sigsift.reading.blinding import kept_blind
from sigsift.reading.input_files import InputFiles
from sigsift.reading.opening import open_source
from sigsift.reading.source import Source
from sigsift.report.fit_findings import FitFindings
from sigsift.report.log import announce
from sigsift.runs import contents, fit_folder
from sigsift.runs import folder as files
from sigsift.runs.provenance import TrainedOn
from sigsift.scoring.bag import Bag
from sigsift.scoring.classes import confusion
from sigsift.scoring.friends import FriendLayout, parents_of
from sigsift.scoring.labelled import read_like_run
from sigsift.scoring.output_paths import check_pattern, placeholders, plan_outputs
from sigsift.stats.sculpting import sculpting
from sigsift.storage.atomic import check_target
from sigsift.storage.remote import Location
from sigsift.tasks.progress import visible
from sigsift.tasks.workers import Workers, started
from sigsift.workflow import exporting, prediction
from sigsift.workflow.presenting import contents_of, write_report
from sigsift.workflow.viewing import Viewing

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

    from sigsift.report.contents import Contents
    from sigsift.workflow.saved_fit import WorkspaceFit

logger = logging.getLogger(__name__)


class Run(Viewing):
    """A trained classifier with its cut and its results. `train`, `load` and `assess` return one.

    Attributes
    ----------
    metrics : Metrics
        All results. `metrics.fit` has those of the fit.
    path : pathlib.Path
        The run's folder, which never changes.
    """

    def __init__(self, path: Path | str) -> None:
        self.folder = files.RunFolder(path)
        self.folder.verify()
        self.path, self.manifest = self.folder.path, self.folder.read_json(files.MANIFEST)
        self._manifest, self.metrics = self.folder.manifest(), contents.metrics(self.folder)
        self.settings, self.analysis = self._manifest.settings, self._manifest.analysis

    def __repr__(self) -> str:
        return f"Run {self.path} ({self.settings.model})\n{self.metrics}"

    @property
    def cut(self) -> float | None:
        """An event is selected when its score is at least this."""
        return self.metrics.cut

    @property
    def features(self) -> list[str]:
        """The raw feature columns or expressions, in the model's order."""
        return list(self.analysis.features)

    @property
    def classes(self) -> list[str]:
        """The class of each of the model's outputs, in order."""
        return list(self._manifest.identity.classes.names)

    @property
    def scores(self) -> Any:
        """The out-of-fold scores, as a data frame."""
        import pandas as pd

        return pd.read_parquet(self.folder / files.SCORES)

    @cached_property
    def bag(self) -> Bag:
        """The members, loaded when first needed."""
        return contents.bag(self.folder)

    def assess(
        self,
        output: Path | str,
        data: Any = None,
        *,
        validation: Any = None,
        jobs: int | None = -1,
        scheduler: "str | Client | None" = None,
        progress: bool = True,
        **options: Any,
    ) -> "Run":
        """Write a new run with the same classifier, for a changed analysis or to unblind it.

        Parameters
        ----------
        output
            A new folder for that run.
        data
            A changed analysis.toml, or other files. By default the run's own analysis applies.
        validation, jobs, scheduler, progress
            As `train` takes them.
        **options
            The options of `sigsift assess`, such as `cut=0.9`, `unblind=True` or
            `inject={"mu": 2}`, or keys of an analysis, such as `select` or `regions`.

        Raises
        ------
        InputError
            If a change would need a new training.
        """
        from sigsift.workflow.assessing import assess

        with visible(progress), started(jobs, scheduler) as workers:
            assess(self.folder, files.RunFolder(output), data, validation, workers, options)
        return Run(output)

    def predict(
        self,
        data: "prediction.Data",
        *,
        weights: bool = False,
        variations: bool = False,
        kaggle: bool = False,
        at: Mapping[str, float] | None = None,
        hypothesis: str | None = None,
        allow: Sequence[str] | str = (),
        jobs: int | None = -1,
    ) -> "pd.DataFrame":
        """Return a data frame with the id, `score` and `selected` of each row, in the input's order.

        Parameters
        ----------
        data
            A file or a list of them, an analysis.toml, or a data frame.
        weights
            Whether to add the normalised `weight`.
        variations
            Whether to repeat the columns under each side of each systematic.
        kaggle
            Whether to return a submission to the HiggsML challenge instead.
        at
            For a scan, the parameters to score at, as in `{"mass": 850}`. Without them, each
            hypothesis has a column `output_NAME`. So has each class of `classes = "groups"`.
        hypothesis
            The one that `score` and `selected` are of; by default the first.
        allow
            The codes of guards to overrule.
        jobs
            The number of cores.
        """
        import pandas as pd

        request = prediction.Request(weights, variations, kaggle, allow=allow)
        predictor, source = self._open(data, request, jobs, at, hypothesis)
        columns = prediction.joined(predictor.chunks(parents_of(source, joined=True)))
        return pd.DataFrame(columns, index=data.index if isinstance(data, pd.DataFrame) else None)

    def write_predictions(
        self,
        data: "prediction.Data",
        output: Path | str,
        *,
        weights: bool = False,
        variations: bool = False,
        kaggle: bool = False,
        at: Mapping[str, float] | None = None,
        hypothesis: str | None = None,
        allow: Sequence[str] | str = (),
        jobs: int | None = -1,
        scheduler: "str | Client | None" = None,
    ) -> None:
        """Stream what `predict` gives into a file.

        With `{stem}`, `{sample}`, `{folder}` or `{tree}` in the path, each input gets its own.
        With a Dask `scheduler`, each input file is a task, and the workers must see its path.
        """
        check_pattern(output := Path(output))
        if scheduler is not None:
            data = prediction.for_workers(data)
        request = prediction.Request(
            weights, variations, kaggle, "sample" in placeholders(output), allow
        )
        predictor, source = self._open(data, request, jobs, at, hypothesis)
        outputs = plan_outputs(output, source)
        inputs = [file for item in source.inputs for file in item.table.files]
        for planned in outputs:
            self.check_output(planned.path, inputs)
        prediction.write_outputs(predictor, outputs, scheduler)

    def evaluate(
        self,
        data: Any,
        *,
        rescale: bool = True,
        resamples: int | None = None,
        allow: Sequence[str] | str = (),
    ) -> Metrics:
        """Return the metrics of other labelled events, at the run's cut.

        Parameters
        ----------
        data
            The events, as `train` takes them.
        rescale
            Whether to scale each sample to its yield in the run.
        resamples
            The number of bootstrap resamples for the interval; by default the run's.
        allow
            The codes of guards to overrule.
        """
        events, outputs, warnings = self.outputs_on(data, rescale, allow)
        merit = FigureOfMerit(
            self._manifest.significance, resamples or self.settings.resamples, rescale
        )
        scored = events.scored(self.bag.discriminant(outputs, events.variable))
        simulated = self.metrics.simulated or higgsml.are_toys(events.ids, self.analysis.id)
        metrics = measure(scored, events.sample_names, "evaluated", simulated, merit, self.cut)
        if classes := (made := self.bag.made).classes.shown:
            groups = self.analysis.classes_of_samples
            outputs = outputs[:, made.layout.class_columns(made.hypothesis)]
            metrics.confusion = confusion(scored, outputs, events.sample_names, groups, classes)
        metrics.drop_samples(self._manifest.criteria.left_out(next(iter(self.metrics.cuts))))
        metrics.use_stated_names(self.analysis.samples)
        if (text := self.analysis.decorrelate) and events.variable is not None:
            metrics.sculpting = {text: sculpting(scored, events.variable, self.cut)}
        metrics.warnings += warnings
        announce(metrics)
        return metrics

    def outputs_on(
        self, data: Any, rescale: bool = True, allow: Sequence[str] | str = ()
    ) -> tuple[Events, np.ndarray, list[str]]:
        """Return other labelled events, read as the run read its own, with their outputs and warnings."""
        source = open_source(data, self.folder.located().analysis.allowing(allow), own_select=True)
        events = self._read_labelled(source, rescale)
        return events, *self.bag.judge(events, source.analysis.allow)

    def _read_labelled(self, source: Source, rescale: bool) -> Events:
        if not self.bag.split.routes and not all(
            item.table.find(name) for item in source.inputs for name in self.analysis.id_columns
        ):
            source = source.changed(id=[])
        if blind := self._manifest.blind:
            source = kept_blind(source, blind, InputFiles.of(source.inputs).checksums)
        yields = self._manifest.yields if rescale else None
        events = read_like_run(source, self.bag.split.routes, yields, Workers())
        first, criteria = next(iter(self.metrics.cuts)), self._manifest.criteria
        if len(criteria.signals) == 1:
            return events
        logger.info("The run's score and cut are for %s, so that is the signal here.", first)
        present = {
            events.sample_names[number] for number in np.unique(events.samples[events.labels])
        }
        if not present & set(criteria.signals[first]):
            raise InputError(
                f"These events have no sample of {first}. To judge other signals, use `sigsift assess`."
            )
        return events.without_samples(present - set(criteria.signals[first]))

    def report(self) -> Path:
        """Rebuild `report.html` from the folder alone."""
        return write_report(self.folder, self.folder.name)

    def export(
        self,
        to: str,
        output: Path | str,
        *,
        bins: int | None = None,
        uncertainties: bool = True,
        hypothesis: str | None = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        """Write the run for another tool, and return what was written and checked.

        Parameters
        ----------
        to
            "onnx" or "cpp" for the classifier, "pyhf" or "histograms" for the fit's model, or
            "hepdata" for its results.
        output
            The file or the folder to write.
        bins
            The most bins of a channel, if they are to be chosen anew.
        uncertainties
            Whether the fit's model keeps its nuisance parameters.
        hypothesis
            Which of several to export; by default the first.
        name
            The namespace of a C++ header.
        """
        check_choice("The format", to, ("onnx", "cpp", "pyhf", "histograms", "hepdata"))
        if name is not None and to != "cpp":
            raise InputError("--name is the namespace of a C++ header. Drop it, or use --to cpp.")
        output = Path(output)
        if to == "hepdata":
            from sigsift.workflow.hepdata import export_hepdata

            if bins is not None or not uncertainties:
                raise InputError("HEPData takes the fit as it was made. Drop that option.")
            caveats = contents.caveats(self.folder)
            return export_hepdata(self._fit_findings(), output, hypothesis, caveats)
        for path in exporting.histogram_paths(output) if to == "histograms" else [output]:
            check_target(path if path.parent.is_dir() else output)
            self.check_output(path)
        if hypothesis is not None:
            check_choice("The hypothesis", hypothesis, self.metrics.cuts)
        if to in ("onnx", "cpp"):
            bag = self.bag.for_hypothesis(hypothesis) if hypothesis else self.bag
            if to == "onnx":
                return exporting.export_onnx(self.folder, bag, output)
            return exporting.export_cpp(self.folder, bag, output, name)
        if not self.metrics.fit and hypothesis not in (None, next(iter(self.metrics.cuts))):
            raise InputError(
                f"Only a fit has templates of {hypothesis}. Add one with `sigsift assess --fit`."
            )
        from sigsift.workflow.workspaces import workspace_of_run

        found = workspace_of_run(self.folder, bins, uncertainties, hypothesis)
        write = exporting.export_pyhf if to == "pyhf" else exporting.export_histograms
        return write(found, output, self.metrics.simulated)

    def check_output(self, path: Path, inputs: Sequence[Location] = ()) -> None:
        """Refuse to write over a run's file, one of this run's inputs, or any of `inputs`."""
        files.check_output(self.folder, path, inputs)

    def _contents(self) -> "Contents":
        return contents_of(self.folder, self.folder.name)

    def _fit_findings(self) -> FitFindings:
        return FitFindings.of_run(self.metrics, contents.fits(self.folder), self.analysis)

    def _open(
        self,
        data: "prediction.Data",
        request: prediction.Request,
        jobs: int | None,
        at: Mapping[str, float] | None,
        hypothesis: str | None,
    ) -> tuple[prediction.Predictor, Source]:
        bag, cut = prediction.chosen(self.bag, self.analysis, self.metrics.cuts, at, hypothesis)
        source, factors, stamps = prediction.open_for(request, data, TrainedOn.of(self.folder))
        layout = FriendLayout(
            bag, source.analysis.sparing(self._manifest.from_data), cut, jobs, factors, request.variations,
            self.metrics.shape_factors, stamps,
        )  # fmt: skip
        return prediction.predictor_for(request, layout, self.metrics.selected_fraction), source


def load(path: Path | str) -> "Run | WorkspaceFit":
    """Open the folder of a run, or one that `fit` wrote. Nothing in it is executed."""
    folder = files.RunFolder(path)
    if fit_folder.holds_a_fit(folder):
        from sigsift.workflow.saved_fit import WorkspaceFit

        return WorkspaceFit.load(folder)
    return Run(path)
