"""LWTA beside ReLU at the width of Melis's MNIST table, on the standard split.

It takes a folder whose files, in the order of their names, hold the 10,000 test digits last.
"""

import argparse
import time
from dataclasses import replace

import numpy as np

from sigsift.studies.digits import read_digits
from sigsift.studies.mnist import digits_network
from sigsift.studies.plans import Setup
from sigsift.studies.running import BUDGETS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=BUDGETS["paper"].epochs)
    parser.add_argument("--activations", nargs="+", default=["lwta", "relu"])
    given = parser.parse_args()
    X, y = read_digits(given.folder)
    setup = Setup(given.folder, replace(BUDGETS["paper"], epochs=given.epochs))
    print("| Network | Epochs | Test, % | Training, % | Last training loss | CPU seconds |")
    for activation in given.activations:
        network, start = digits_network(setup, activation, 1e-6), time.process_time()
        network.set_params(random_state=0).fit(X[:-10_000], y[:-10_000])
        seconds, right = time.process_time() - start, 100.0 * (network.predict(X) == y)
        test, loss = right[-10_000:], network.learning_curve_["training loss"][-1]
        print(
            f"| {activation} | {given.epochs} | {test.mean():.2f} ± {np.std(test) / 100:.2f} "
            f"| {right[:-10_000].mean():.2f} | {loss:.4f} | {seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
