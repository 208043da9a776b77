"""A Federation of ten classes, and the embedding of its paper's Figure 2.

python benchmarks/classifiers/federation_mnist.py FOLDER PICTURE.png

FOLDER holds mnist_0.npz (training) and mnist_6.npz (test), each with `images` and `labels`.
"""

import sys
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from sigsift import FederationClassifier, NetworkClassifier, UMAPRouter
from sigsift.report.federation import map_figure
from sigsift.report.style import styled


def digits(path):
    with np.load(path) as shard:
        return shard["images"].reshape(-1, 784).astype(np.float32) / 255, shard["labels"]


def main(folder, picture):
    (X, y), (new, truth) = (digits(Path(folder) / f"mnist_{shard}.npz") for shard in (0, 6))
    network = NetworkClassifier(hidden=(96,), epochs=15, standardise=False, random_state=0)
    router = UMAPRouter(n_neighbors=15, min_dist=0.1, max_events=10_000, standardise=False)
    models = {"One network": network} | {
        variant: FederationClassifier(network, router, variant=variant, random_state=0)
        for variant in ("paper", "averaged")
    }
    print("| Model | Experts | Test accuracy | CPU seconds |\n|---|---|---|---|")
    for name, model in models.items():
        began = time.process_time()
        accuracy = model.fit(X, y).score(new, truth)
        experts = len(getattr(model, "experts_", [0]))
        print(f"| {name} | {experts} | {accuracy:.2%} | {time.process_time() - began:.0f} |")

    router = model.router_
    points = router.transform(new)
    nearby = KNeighborsClassifier(15).fit(router.transform(X), y).score(points, truth)
    agreement = adjusted_rand_score(truth, router.predict(new))
    print(f"15 neighbours on the map: {nearby:.1%}. Adjusted Rand index: {agreement:.2f}.")
    with styled():
        map_figure(points, truth, list("0123456789")).savefig(picture, dpi=90)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
