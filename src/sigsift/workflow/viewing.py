"""A result's figures, tables and histograms as Python objects, for a notebook."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Literal

import numpy as np

from sigsift.errors import InputError, check_choice, suggest

if TYPE_CHECKING:
    import hist
    import pandas as pd
    from matplotlib.figure import Figure

    from sigsift.report.contents import Contents
    from sigsift.report.fit_findings import FitFindings


class Viewing(ABC):
    """What a run and a fit both offer. Nothing here writes a file."""

    @abstractmethod
    def _contents(self) -> "Contents":
        """Return all that the report holds."""

    @abstractmethod
    def _fit_findings(self) -> "FitFindings":
        """Return what is known of the fit."""

    def figures(self) -> dict[str, "Figure"]:
        """Return every figure of the report as a Matplotlib figure, by the name of its file."""
        from sigsift.report.page import finished_figures

        return dict(finished_figures(self._contents()))

    def figure(self, name: str) -> "Figure":
        """Return one figure of the report, such as "ranking" or "roc", to show or to change."""
        from sigsift.report.page import finished_figures

        known = []
        for stem, figure in finished_figures(self._contents()):
            if stem == name:
                return figure
            known.append(stem)
        raise InputError(f"There is no figure {name!r}. {suggest(name, known)}")

    def tables(self) -> dict[str, "pd.DataFrame"]:
        """Return every table of the report as a data frame, by the name of its file."""
        import pandas as pd

        from sigsift.report.table_files import flat

        frames = {table.name: flat(table) for table in self._contents().tables}
        return {name: pd.DataFrame(rows, columns=header) for name, (header, rows) in frames.items()}

    def histograms(
        self, stage: Literal["prefit", "postfit"] = "prefit", hypothesis: str | None = None
    ) -> dict[str, dict[str, "hist.Hist"]]:
        """Return the fit's histograms, by channel and then by process.

        Parameters
        ----------
        stage
            Whether the yields are the nominal ones or the fitted ones. A bin's variance is the
            simulation's, scaled with its yield.
        hypothesis
            By default the first.

        Returns
        -------
        dict
            A channel whose collision data may be seen has them under "data".

        Raises
        ------
        InputError
            If there is no fit, or no such hypothesis.
        """
        import hist

        results = self._fit_findings().results
        if not results:
            raise InputError("Only a fit has histograms. Add one with `assess(..., fit=True)`.")
        check_choice("The stage", stage, ("prefit", "postfit"))
        check_choice("The hypothesis", hypothesis := hypothesis or next(iter(results)), results)
        fit, found = results[hypothesis], {}
        for name, channel in fit.channels.items():
            template, prediction = channel.template, getattr(channel, stage)
            if prediction is None:
                raise InputError(
                    "The fit has failed, so it has no yields after it. Its warnings say why."
                )
            ratios = np.divide(
                prediction.sums,
                template.sums,
                out=np.ones_like(template.sums),
                where=template.sums != 0,
            )
            cells = np.stack([prediction.sums, template.variances * ratios**2], axis=-1)
            by_process = dict(zip(fit.templates, cells, strict=True))
            if template.data is not None:
                by_process["data"] = np.column_stack([template.data, template.data])
            axis = hist.axis.Variable(template.edges, label=channel.variable or "", flow=False)
            found[name] = {
                process: hist.Hist(axis, storage=hist.storage.Weight(), data=values)
                for process, values in by_process.items()
            }
        return found

    def _repr_html_(self) -> str:
        from sigsift.report.page import summary_html

        return summary_html(self._contents())
