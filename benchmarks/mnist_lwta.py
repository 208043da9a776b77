"""One full-size LWTA network of the MNIST study, on the 60,000 training and 10,000 test digits.

It takes a folder whose files, in the order of their names, hold the test digits last.
"""

import sys
import time

from sigsift.studies.digits import read_digits
from sigsift.studies.mnist import digits_network
from sigsift.studies.plans import Setup
from sigsift.studies.running import BUDGETS


def main(folder: str) -> None:
    X, y = read_digits(folder)
    network = digits_network(Setup(folder, BUDGETS["small"]), "lwta", 1e-6)
    start = time.process_time()
    network.set_params(random_state=0).fit(X[:-10_000], y[:-10_000])
    accuracy = network.score(X[-10_000:], y[-10_000:])
    print(f"{accuracy:.2%} of the test digits, after {time.process_time() - start:.0f} CPU seconds")


if __name__ == "__main__":
    main(*sys.argv[1:])
