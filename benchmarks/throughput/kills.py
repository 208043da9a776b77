"""Kill training about 100 times with SIGKILL, and compare each finished run with an unbroken one.

    python benchmarks/throughput/kills.py [RUNS [KILLS_IN_EACH [SEED]]]

The harness is the tests' own. It exits with 1 if any run differs.
"""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from killing import campaign


def main(runs: int = 9, kills: int = 12, seed: int = 1) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tally = campaign(folder, runs, kills, seed)
    for name, count in sorted(tally.items()):
        print(f"{name}: {count}")
    print(f"CPU seconds, with children: {sum(os.times()[:4]):.0f}")
    sys.exit(tally["identical"] != tally["runs"])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
