"""The paper's network on one core beside PyTorch eager, and a bag on one and two cores.

Needs `pip install torch`. The contenders take turns, so that a busy spell of the machine
hits both, and each ratio is the median over the rounds. One core is timed by the
process's CPU time, and the bag by the wall clock. To hold both sides to AVX2, set

    NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi2,+popcnt
    ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2 ONEDNN_MAX_CPU_ISA=AVX2
"""

import argparse
import os
import time

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from sigsift import CVBaggingClassifier, MelisFeatures, WeightedScaler
from sigsift.higgsml.toys import simulate
from sigsift.learning.presets import melis_network
from sigsift.stats.weights import balanced


class Peer(torch.nn.Module):
    """35-600-600-600-2 with LWTA blocks of 3, dropout and the masked first layer."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(
            torch.nn.Linear(a, b) for a, b in ((35, 600), (600, 600), (600, 600), (600, 2))
        )
        self.mask = torch.zeros(600, 35).scatter_(1, torch.randint(35, (600, 10)), 1.0)

    def forward(self, x):
        for layer in self.layers[:-1]:
            blocks = layer(x).view(-1, 200, 3)
            best, winner = blocks.max(2, keepdim=True)
            best = torch.nn.functional.dropout(best, 0.5, self.training)
            x = torch.zeros_like(blocks).scatter_(2, winner, best).view(-1, 600)
        return self.layers[-1](x)

    def fit(self, x, y, weights):
        """One epoch with fused SGD."""
        optimizer = torch.optim.SGD(self.train().parameters(), lr=0.01, momentum=0.9, fused=True)
        first = self.layers[0].weight
        for batch in torch.randperm(len(x)).split(96):
            optimizer.zero_grad()
            losses = torch.nn.functional.cross_entropy(self(x[batch]), y[batch], reduction="none")
            (losses * weights[batch]).mean().backward()
            with torch.no_grad():
                first.grad.add_(first, alpha=5e-5).add_(first.sign(), alpha=5e-6).mul_(self.mask)
            optimizer.step()

    @torch.inference_mode()
    def predict(self, x):
        return torch.cat([self.eval()(batch).softmax(1) for batch in x.split(512)])


def race(title, names, contenders, events, rounds, clock=time.process_time):
    """Print each contender's events a second, and how much faster the first is."""
    seconds = np.zeros((rounds + 1, 2))
    for times in seconds:  # the first round warms up
        for index, contender in enumerate(contenders):
            start = clock()
            contender()
            times[index] = clock() - start
    rates = np.array(events) / seconds[1:]
    ratios = rates[:, 0] / rates[:, 1]
    shown = ", ".join(f"{n} {r:,.0f}" for n, r in zip(names, np.median(rates, 0), strict=True))
    print(
        f"{title}: {shown} events/s; ratio {np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-bag", action="store_true", help="only the races on one core")
    options = parser.parse_args()
    rounds = options.rounds
    frame = pd.DataFrame(next(simulate(19_200)))
    y = (frame["Label"] == "s").to_numpy(int)
    weights = balanced(frame["Weight"].to_numpy(), y)
    x = WeightedScaler().fit_transform(MelisFeatures().fit_transform(frame), sample_weight=weights)
    tensors = torch.tensor(x), torch.tensor(y), torch.tensor(weights)
    ours, peer, names = (
        melis_network(epochs=8, emphasis=False, random_state=0),
        Peer(),
        ("sigsift", "PyTorch"),
    )

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    torch.set_num_threads(1)
    with threadpool_limits(1):
        fits = (lambda: ours.fit(x, y, weights), lambda: peer.fit(*tensors))
        race("Training, the whole of fit", names, fits, (8 * len(x), len(x)), rounds)
        predictions = (lambda: ours.predict_proba(x), lambda: peer.predict(tensors[0]))
        race("Prediction", names, predictions, (len(x), len(x)), rounds)
    os.sched_setaffinity(0, cores)
    if options.no_bag:
        return

    bags = [
        CVBaggingClassifier(clone(ours).set_params(epochs=12), folds=2, repeats=2, n_jobs=n)
        for n in (2, 1)
    ]
    fits = [lambda bag=bag: bag.fit(x, y, weights) for bag in bags]
    race(
        "A bag of 4",
        ("two cores", "one core"),
        fits,
        (24 * len(x),) * 2,
        min(rounds, 3),
        time.perf_counter,
    )


if __name__ == "__main__":
    main()
