"""A finished run, opened from its folder."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sigsift.errors import check_choice
from sigsift.events import Events
from sigsift.higgsml import layout as higgsml
from sigsift.inference.channels import ONE_SIGNAL
from sigsift.inference.classes import confusion
from sigsift.inference.metrics import FigureOfMerit, Metrics, measure
from sigsift.reading.opening import open_source
from sigsift.reading.source import Source
from sigsift.runs import contents
from sigsift.runs import folder as files
from sigsift.storage.atomic import check_target
from sigsift.storage.remote import Location
from sigsift.tasks.progress import visible
from sigsift.tasks.runners import job_count
from sigsift.workflow import exporting, prediction
from sigsift.workflow.friends import FriendLayout, parents_of
from sigsift.workflow.model import Bag, announce, read_like_run
from sigsift.workflow.output_names import check_pattern, placeholders, plan_outputs
from sigsift.workflow.presenting import write_report
from sigsift.workflow.provenance import TrainedOn

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client


class Run:
    """A trained model with its frozen cut. `train`, `load` and `assess` return one."""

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
        return Bag.of_run(self.folder)

    def assess(
        self,
        output: Path | str,
        data: Any = None,
        *,
        validation: Any = None,
        jobs: int | None = -1,
        progress: bool = True,
        **options: Any,
    ) -> "Run":
        """Judge the same members anew, and write the result as the run `output`.

        `data` is a changed analysis.toml or other files, and by default the run's own. `options`
        are those of `sigsift assess`, such as `cut=0.9` or `unblind=True`, or keys of an
        analysis, such as `select` or `regions`.
        """
        from sigsift.workflow.assessing import assess

        job_count(jobs)
        with visible(progress):
            assess(self.folder, files.RunFolder(output), data, validation, jobs, options)
        return Run(output)

    def predict(
        self,
        data: "prediction.Data",
        *,
        weights: bool = False,
        variations: bool = False,
        kaggle: bool = False,
        jobs: int | None = -1,
    ) -> "pd.DataFrame":
        """A data frame with each event's id, `score` and `selected`, or a submission.

        `weights` adds the normalised `weight`, and `variations` repeats the columns under each
        side of each systematic. With `classes = "groups"`, each class has an `output_NAME`.
        """
        import pandas as pd

        request = prediction.Request(weights, variations, kaggle)
        predictor, source = self._open(data, request, jobs)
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
        request = prediction.Request(weights, variations, kaggle, "sample" in placeholders(output))
        predictor, source = self._open(data, request, jobs)
        outputs = plan_outputs(output, source)
        inputs = [file for item in source.inputs for file in item.table.files]
        for planned in outputs:
            self.check_output(planned.path, inputs)
        prediction.write_outputs(predictor, outputs, scheduler)

    def evaluate(self, data: Any, *, rescale: bool = True, resamples: int | None = None) -> Metrics:
        """Judge the model on labelled events, at its frozen cut."""
        events = self.read_labelled(data, rescale)
        if model := self._manifest.criteria.fit:  # the cut is the first hypothesis's
            others = model.left_out(next(iter(self.metrics.fit)))
            events = events.without_samples(others) if others else events
        merit = FigureOfMerit(
            self._manifest.significance, resamples or self.settings.resamples, rescale
        )
        outputs = self.bag.outputs(events.features, events.keys)
        scored = events.scored(self.bag.discriminant(outputs))
        simulated = self.metrics.simulated or higgsml.are_toys(events.ids, self.analysis.id)
        metrics = measure(scored, events.sample_names, "evaluated", simulated, merit, self.cut)
        if classes := self.bag.classes.shown:
            groups = self.analysis.groups
            metrics.confusion = confusion(scored, outputs, events.sample_names, groups, classes)
        metrics.warnings += self.bag.leak_warnings(events)
        announce(metrics)
        return metrics

    def read_labelled(self, data: Any, rescale: bool = True) -> Events:
        """Other events, read as the run read its own."""
        source = open_source(data, self.folder.located().analysis, own_select=True)
        if not self.bag.split.routes and not all(
            item.table.find(name) for item in source.inputs for name in self.analysis.id_columns
        ):
            source = source.changed(id=[])
        return read_like_run(
            source, self.bag.split.routes, self._manifest.yields if rescale else None
        )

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
    ) -> dict[str, Any]:
        """Write the model as "onnx", or its templates as "pyhf" or "histograms"; say what was checked."""
        check_choice("The format", to, ("onnx", "pyhf", "histograms"))
        output = Path(output)
        for path in exporting.histogram_paths(output) if to == "histograms" else [output]:
            check_target(path if path.parent.is_dir() else output)
            self.check_output(path)
        if hypothesis is not None:
            check_choice("The hypothesis", hypothesis, self.metrics.fit or [ONE_SIGNAL])
        if to == "onnx":
            return exporting.export_onnx(self.folder, self.bag, output, hypothesis)
        from sigsift.workflow.workspaces import workspace_of

        found = workspace_of(self.folder, bins, uncertainties, hypothesis)
        write = exporting.export_pyhf if to == "pyhf" else exporting.export_histograms
        return write(self.metrics, found, output)

    def check_output(self, path: Path, inputs: Sequence[Location] = ()) -> None:
        """Refuse to write over a run's file, one of this run's inputs, or any of `inputs`."""
        files.check_output(self.folder, path, inputs)

    def _open(
        self, data: "prediction.Data", request: prediction.Request, jobs: int | None
    ) -> tuple[prediction.Predictor, Source]:
        source, factors = prediction.open_for(request, data, TrainedOn.of(self.folder))
        layout = FriendLayout(
            self.bag, source.analysis, self.cut, jobs, factors, request.variations,
            self.metrics.shape_factors,
        )  # fmt: skip
        return prediction.predictor_for(request, layout, self.metrics.selected_fraction), source


def load(path: Path | str) -> Run:
    """Open a run folder. Nothing in it is executed."""
    return Run(path)
