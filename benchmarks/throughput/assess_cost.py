"""What assessing an `auto` run at a new cut costs, as a share of its training.

Both are whole commands, with Python's start and the report. The target is a sixth.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(*arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "sigsift", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="labelled events, such as HiggsML's")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as folder:
        run, new = Path(folder, "run"), Path(folder, "new")
        training = seconds("train", data, "-o", run)
        assessing = seconds("assess", run, "-o", new, "--cut", 0.8)
    print(f"train {training:.1f} s, assess {assessing:.1f} s: {assessing / training:.2f} of it")


if __name__ == "__main__":
    main()
