"""ttH with two eras, 20 channels and about 200 nuisance parameters, from jagged files.

    python benchmarks/fit/fit_tth.py SEARCH_FOLDER OUTPUT_FOLDER

It trains blind with an injected signal, and then unblinds pseudo-data that hold one. All runs
in one process, so that each stage's time and the peak memory up to its end can be told.
"""

import resource
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tth_files import TRUE_FACTORS, write_analysis

import sigsift
from sigsift.report import page


@contextmanager
def measured(stage):
    start = time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| {stage} | {time.process_time() - start:.0f} s | {peak:.0f} MB |", flush=True)


def main(search: Path, output: Path) -> None:
    analysis, strength = write_analysis(search, output), TRUE_FACTORS["tth"]
    drawing = measured("Drawing")(page.write_page)
    with (
        mock.patch("sigsift.tasks.progress.bar", measured),
        mock.patch.object(page, "write_page", drawing),
    ):
        with measured("All of `train`"):
            blind = sigsift.train(analysis, output / "blind", inject={"mu": strength}, jobs=1)
        with measured("All of `assess --unblind`"):
            unblinded = blind.assess(output / "unblinded", unblind=True, jobs=1)

    injected = blind.metrics.fit["signal"]["injected"]
    seen = unblinded.metrics.fit["signal"]["observed"]
    nuisances = sum(name.startswith("alpha_") for name in seen["pulls"])
    print(f"{nuisances} nuisances of systematics, among {len(seen['pulls'])} parameters")
    print(f"Asimov data of strength {strength:g} give {injected['mu']:.1f}")
    print(f"Pseudo-data give {seen['mu']:.1f}, 68% in {seen['mu_interval']}")
    print(f"Top pairs' factor is {TRUE_FACTORS['ttbar']}, fitted {seen['pulls']['norm_ttbar']}")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
