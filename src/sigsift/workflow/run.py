"""A finished run, opened from its folder."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sigsift.analysis.schema import Analysis
from sigsift.analysis.settings import Settings
from sigsift.analysis.toml_file import is_analysis_file
from sigsift.errors import InputError, check_choice
from sigsift.folds import Split
from sigsift.higgsml import layout as higgsml
from sigsift.inference.metrics import Metrics, Yardstick
from sigsift.reading.source import Source, open_source
from sigsift.runs import folder as files
from sigsift.storage.atomic import check_target, checksum
from sigsift.workflow import prediction
from sigsift.workflow.friends import Scoring, parents_of
from sigsift.workflow.model import Bag, announce, judge, read_like_run
from sigsift.workflow.output_names import check_pattern, placeholders, plan_outputs
from sigsift.workflow.provenance import InputFile, TrainedOn
from sigsift.workflow.reporting import significance_of, write_report

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client


class Run:
    """A trained model with its frozen cut. `train` and `load` return one."""

    def __init__(self, path: Path | str) -> None:
        self.folder = files.RunFolder(path)
        self.folder.verify()
        self.path, self.manifest = self.folder.path, self.folder.manifest()
        self.metrics = Metrics(**self.folder.read_json(files.METRICS))
        self.settings = Settings.model_validate(self.manifest["identity"]["settings"])
        self.analysis = Analysis.model_validate(self.manifest["analysis"])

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
    def scores(self) -> Any:
        """The out-of-fold scores, as a data frame."""
        import pandas as pd

        return pd.read_parquet(self.folder / files.SCORES)

    @cached_property
    def bag(self) -> Bag:
        """The members, loaded when first needed."""
        given = self.settings
        split = Split(given.split or "", given.folds or 0, given.repeats or 0, given.seed)
        estimators = [member.estimator for member in self.folder.members(split.members)]
        return Bag(estimators, split, self.folder.seen())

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
        side of each systematic.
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
        inputs = [item.table.path for item in source.inputs if item.table.path]
        for planned in outputs:
            self.check_output(planned.path, inputs)
        prediction.write_outputs(predictor, outputs, scheduler)

    def evaluate(self, data: Any, *, rescale: bool = True, resamples: int | None = None) -> Metrics:
        """Judge the model on labelled events, at its frozen cut."""
        events = self.read_labelled(data, rescale)
        yardstick = Yardstick(
            significance_of(self.manifest), resamples or self.settings.resamples, rescale
        )
        scored = events.scored(self.bag.score(events.features, events.keys))
        simulated = self.metrics.simulated or higgsml.are_toys(events.ids, self.analysis.id)
        metrics = judge(events, scored, "evaluated", simulated, yardstick, self.cut)
        metrics.warnings += self.bag.leak_warnings(events)
        announce(metrics)
        return metrics

    def read_labelled(self, data: Any, rescale: bool = True) -> Any:
        """Other events, read as the run read its own."""
        source = open_source(data, self.analysis, own_select=True)
        if not self.bag.split.routes and not all(
            item.table.find(name) for item in source.inputs for name in self.analysis.id_columns
        ):
            source = source.changed(id=[])
        return read_like_run(
            source, self.bag.split.routes, self.manifest["yields"] if rescale else None
        )

    def report(self) -> Path:
        """Rebuild `report.html` from the folder alone."""
        return write_report(self.folder)

    def export(
        self, to: str, output: Path | str, *, bins: int = 10, uncertainties: bool = True
    ) -> dict[str, Any]:
        """Write the model as "onnx", or a "pyhf" workspace, and return what was checked."""
        from sigsift.workflow.exporting import export_onnx, export_pyhf

        check_choice("The format", to, ("onnx", "pyhf"))
        check_target(output := Path(output))
        self.check_output(output)
        return (
            export_onnx(self, output)
            if to == "onnx"
            else export_pyhf(self, output, bins, uncertainties)
        )

    def check_output(self, path: Path, inputs: Sequence[Path] = ()) -> None:
        """Refuse to write over a run's file, one of this run's inputs, or any of `inputs`."""
        files.check_not_of_a_run(path)
        if not path.is_file():
            return
        known = self.manifest["inputs"]
        places = [*inputs, *map(Path, known), *map(self.folder.as_typed, known)]
        is_input = any(place.exists() and place.samefile(path) for place in places)
        # A file that has moved, or is named from another folder, still has its checksum.
        if is_input or is_analysis_file(path) or checksum(path) in known.values():
            raise InputError(f"{path} is an input, and would be lost. Choose another name.")

    def _open(
        self, data: "prediction.Data", request: prediction.Request, jobs: int | None
    ) -> tuple[prediction.Predictor, Source]:
        manifest = self.manifest
        factors = manifest.get("factors")
        is_higgsml = manifest["regulariser"] > 0
        if factors is None and not (self.analysis.yields or (is_higgsml and self.analysis.weight)):
            factors = (1.0, 1.0)
        files_read = [
            InputFile(name, self.folder.as_typed(name), digest)
            for name, digest in manifest["inputs"].items()
        ]
        trained = TrainedOn(
            self.analysis,
            files_read,
            None if factors is None else (factors[0], factors[1]),
            manifest["identity"]["events"],
            self.bag.split.routes,
        )
        source, factors = prediction.open_for(request, data, trained)
        scoring = Scoring(self.bag, source.analysis, self.cut, jobs, factors, request.variations)
        return prediction.predictor_for(request, scoring, self.metrics.selected_fraction), source


def load(path: Path | str) -> Run:
    """Open a run folder. Nothing in it is executed."""
    return Run(path)
