"""ttH in the generated search, with classes, a floating background and two systematics.

    python benchmarks/fit_tth.py SEARCH_FOLDER OUTPUT_FOLDER

It trains blind, and then unblinds pseudo-data that hold a signal of a known strength.
"""

import sys
import tomllib
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import sigsift

LUMINOSITY, STRENGTH, TOP = 1000, 60, 1.1  # of the pseudo-data; /pb
DATA = '[samples.data]\nfiles = "pseudo_data.parquet"\nrole = "data"\n'


def pseudo_data(samples: dict, rng: np.random.Generator) -> ak.Array:
    """Each simulated event, a Poisson number of times. It keeps its id, and so its fold."""
    parts = []
    for name, sample in samples.items():
        pattern = Path(sample["files"])
        files = [uproot.open(path) for path in sorted(pattern.parent.glob(pattern.name))]
        events = ak.concatenate([file["Events"].arrays() for file in files])
        generated = sum(file["Runs/genEventSumw"].array(library="np").sum() for file in files)
        scale = sample["cross_section"] * LUMINOSITY / generated
        factor = {"tth": STRENGTH, "ttbar": TOP}.get(name, 1)
        counts = rng.poisson(factor * scale * events.genWeight.to_numpy())
        parts.append(events[np.repeat(np.arange(len(events)), counts)])
    events = ak.without_field(ak.concatenate(parts), "genWeight")
    return ak.with_field(events, np.arange(len(events)), "draw")


def main(search: Path, output: Path) -> None:
    text = Path(__file__).with_name("tth.toml").read_text().replace("{folder}", str(search))
    text = text.replace("140000", str(LUMINOSITY))
    output.mkdir()
    events = pseudo_data(tomllib.loads(text)["samples"], np.random.default_rng(0))
    ak.to_parquet(events, output / "pseudo_data.parquet")
    (analysis := output / "analysis.toml").write_text(text + DATA)
    blind = sigsift.train(analysis, output / "blind")
    seen = blind.assess(output / "unblinded", unblind=True).metrics.fit["signal"]["observed"]
    print(f"Strength {STRENGTH} injected, {seen['mu']:.1f} fitted, 68% in {seen['mu_interval']}")
    print(f"Top pairs' factor {TOP} injected, fitted {seen['pulls']['norm_ttbar']}")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
