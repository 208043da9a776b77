"""A small search on toy events, from their simulation to a limit and a report. It works offline."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd

from sigsift.cleanup import scratch_folder
from sigsift.higgsml.toys import simulate
from sigsift.workflow.run import Run
from sigsift.workflow.training import train

_SIMULATED_EVENTS, _EVENTS_FOR_DATA = 40_000, 60_000
_LUMINOSITY = 0.03  # of the challenge's; with more, the simulation would limit the fit
_SIGNAL_FACTOR = 4  # on the Higgs boson's yield, so that a few events show it
_ANALYSIS = """
id = "EventId"
weight = "Weight"
missing = -999
features = {features}
select = "DER_mass_transverse_met_lep < 70"
regions.W_control = "DER_mass_transverse_met_lep >= 70"

[samples]
higgs = {{ files = "higgs.parquet", role = "signal", label = 'H → ττ' }}
background = {{ files = "background.parquet", role = "background", label = "Background", floating = true }}
data = {{ files = "data.parquet", role = "data" }}

[systematics]
luminosity = {{ size = 0.02, samples = "signal", label = "Luminosity" }}
theory = {{ size = 0.1, samples = "signal", label = "Signal theory" }}

[systematics.mass_scale]
label = "Mass scale"
up.columns = {{ DER_mass_MMC = "1.01 * DER_mass_MMC", DER_mass_vis = "1.01 * DER_mass_vis" }}
down.columns = {{ DER_mass_MMC = "0.99 * DER_mass_MMC", DER_mass_vis = "0.99 * DER_mass_vis" }}

[plots]
units.DER_mass_transverse_met_lep = "GeV"
titles = {{ W_control = "W control region", "signal region" = "Signal region", DER_mass_transverse_met_lep = "$m_T$" }}

[model]
name = "xgboost"
folds = 3

[fit]
bins = 8
channels.W_control = {{ variable = "DER_mass_transverse_met_lep", edges = [70, 80, 90, 110, 200] }}
"""


def demo(output: Path | None = None) -> Run:
    """Return an unblinded run, which is in `output` or else in the first free `sigsift-demo` folder."""
    names = (Path(f"sigsift-demo-{n}" if n > 1 else "sigsift-demo") for n in itertools.count(1))
    output = output or next(name for name in names if not name.exists())
    with scratch_folder() as folder:
        simulation = _toy_events(_SIMULATED_EVENTS, seed=0)
        simulation[simulation.Label == "s"].to_parquet(folder / "higgs.parquet", index=False)
        simulation[simulation.Label == "b"].to_parquet(folder / "background.parquet", index=False)
        _pseudo_data().to_parquet(folder / "data.parquet", index=False)
        features = [name for name in simulation.columns if name.startswith("DER")]
        (analysis := folder / "analysis.toml").write_text(
            _ANALYSIS.format(features=features), "utf-8"
        )
        train(analysis, output, unblind=True)
    return Run(output)


def _toy_events(count: int, seed: int) -> pd.DataFrame:
    events = pd.concat(map(pd.DataFrame, simulate(count, seed)), ignore_index=True)
    factors = _LUMINOSITY * np.where(events.Label == "s", _SIGNAL_FACTOR, 1)
    return events.assign(Weight=factors * events.Weight)


def _pseudo_data() -> pd.DataFrame:
    """Keep each of some other toy events with its weight as the probability."""
    events = _toy_events(_EVENTS_FOR_DATA, seed=1)
    is_kept = np.random.default_rng(0).random(len(events)) < events.Weight
    return events[is_kept].drop(columns=["Label", "Weight"])
