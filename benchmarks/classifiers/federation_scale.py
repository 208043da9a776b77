"""The Federation paper's Table 1 against the number of training events.

python benchmarks/classifiers/federation_scale.py FOLDER SAMPLE COUNT [COUNT ...] [--expert xgboost|mlp|pairs]

Each cell is the change against one classifier: in AUC, and in s/√b where 30% of the signal pass.
"""

import argparse

import large_samples
import numpy as np
from federation_table import SharedRouter
from threadpoolctl import threadpool_limits

import sigsift
from sigsift.learning.parameters import Parameters
from sigsift.learning.presets import PRESETS, Request


def expert_of(name, sample):
    if name == "pairs":
        return sigsift.PairNetworkClassifier(sample.objects, random_state=0)
    return PRESETS[name](Request(None, Parameters({}), "cpu", 2)).set_params(random_state=0)


def federations(expert, sample):
    def federated(own, router=None, variant="paper"):
        return sigsift.FederationClassifier(
            own, router or SharedRouter(), variant=variant, random_state=0
        )

    resampled = sigsift.ResampledClassifier(
        expert, [sigsift.CNNTomekSampler(), sigsift.RWOSampler()]
    )
    by_jets = sample.jets and federated(expert, sigsift.CategoryRouter(sample.jets))
    return by_jets, federated(expert), federated(resampled), federated(expert, variant="best")


def background_kept(events):
    background, signal = events.roc()
    return np.interp(0.3, signal, background)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("sample", choices=large_samples.NAMES)
    parser.add_argument("counts", type=int, nargs="+")
    parser.add_argument("--expert", default="xgboost")
    given = parser.parse_args()
    sample = large_samples.load(given.sample, given.folder, max(given.counts))
    print("| Events | One classifier | Experts | By jet count | Paper | Resampled | Default |")
    for count in given.counts:
        expert, cells = expert_of(given.expert, sample), []
        single = sample.scored(expert, count)
        for model in federations(expert, sample):
            found = model and sample.scored(model, count)
            gain = found and np.sqrt(background_kept(single) / background_kept(found)) - 1
            cells.append(f"{found.auc() - single.auc():+.4f}, {gain:+.1%}" if model else "")
        print(
            f"| {count:,} | {single.auc():.4f} | {len(model.experts_)} | {' | '.join(cells)} |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
