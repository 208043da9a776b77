"""CMS's real four-lepton data of 2012: the Higgs boson in three channels, and what a classifier adds.

    python benchmarks/fit/fit_four_leptons.py CMS_2012_FOLDER OUTPUT_FOLDER

The skims lack the Z+X background, so only expected significances of the score are printed.
"""

import shutil
import sys
from pathlib import Path

import uproot

import sigsift

TWO_AND_TWO = """
weight = "Weight"
id = "Entry$"
select = "110 < Higgs_mass && Higgs_mass < 140"
features = {features}

[samples]
higgs = {{ role = "signal", files = "SMHiggsToZZTo4LTwoMuonsTwoElectronsSkim.root" }}
zz = {{ role = "background", files = "ZZTo2e2muTwoMuonsTwoElectronsSkim.root" }}

[fit]
variable = "{variable}"
method = "asymptotic"
"""


def three_channels(files: Path, output: Path) -> Path:
    """Put `four_leptons.toml` beside links to the files, and return its path."""
    output.mkdir(exist_ok=True)
    for path in files.resolve().glob("*.root"):
        (output / path.name).symlink_to(path)
    return Path(shutil.copy(Path(__file__).with_name("four_leptons.toml"), output))


def main(files: Path, output: Path) -> None:
    print(sigsift.fit(three_channels(files, output), output / "three", unblind=True))
    with uproot.open(f"{files}/ZZTo2e2muTwoMuonsTwoElectronsSkim.root:Events") as tree:
        features = [name for name in tree.keys() if name not in ("Weight", "run")]  # noqa: SIM118
    for variable in ("Higgs_mass", "score"):
        text = TWO_AND_TWO.format(features=features, variable=variable)
        (output / f"{variable}.toml").write_text(text)
    of_mass = sigsift.fit(output / "Higgs_mass.toml").metrics.fit["signal"]["significance"]
    trained = sigsift.train(output / "score.toml", output / "run").metrics.fit["signal"]
    of_score, held_out = trained["significance"], trained["significance_held_out"]
    print(f"2e2mu: {of_mass:.2f} sigma by the mass, and {of_score:.2f} by the score")
    print(f"The gain is {of_score / of_mass - 1:.0%}. Held-out bins give {held_out:.2f} sigma.")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
