"""What each part of `auto`'s recipe is worth.

Each row trains one network or one forest in each of 5 folds, and scores it alone and then
blended, at the expected shares, with one unchanged copy of each other ingredient.
"""

import argparse
import time

import numpy as np
from auto_events import OBJECTS, figures, read
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from sigsift import CVBaggingClassifier, FederationClassifier, MelisFeatures
from sigsift.ensembles.auto import AutoClassifier
from sigsift.workflow.presets import melis_network


def variants(networks, plain, trees, events):
    """Each row's name and estimator, under the ingredient that it stands in for."""

    def changed(ingredient, inputs=None, **settings):
        transformer = clone(ingredient.transformer).set_params(**inputs or {})
        return make_pipeline(transformer, clone(ingredient.estimator).set_params(**settings))

    lwta = melis_network(hidden=(192,) * 3, epochs=30, dropout=0.3, emphasis=False)
    federation = FederationClassifier(trees.estimator, variant="corrected")
    yield "networks", "Network", changed(networks)
    yield plain.name, "Network without pairs", changed(plain)
    yield "trees", "Forest", changed(trees)
    for name, estimator in {
        "no guidance": changed(networks, guidance=0),
        "no L1": changed(networks, l1=0),
        "no objects": changed(AutoClassifier().recipe(events)[0]),
        "no rotations or reflections": changed(networks, symmetry=(0, 0)),
        "1 copy in prediction": changed(networks, copies=1),
        "8 copies in prediction": changed(networks, copies=8),
        "dense links, 5 × 32": changed(networks, dense=True, hidden=(32,) * 5),
        "LWTA, 3 × 192, Melis's inputs": make_pipeline(MelisFeatures(), lwta),
    }.items():
        yield "networks", f"Network: {name}", estimator
    yield "trees", "Forest: no pairs", changed(trees, {"pairs": False})
    yield "trees", "Forest: Federation corrections", make_pipeline(trees.transformer, federation)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    data = _, y, weights = read(options.data)
    events, first = len(y) * 4 // 5, {}
    recipe = AutoClassifier(OBJECTS).recipe(events)
    print("| Variant | AUC | Log loss | Blended: AUC | Log loss | CPU seconds |")
    for kind, name, estimator in variants(*recipe, events):
        start = time.process_time()
        bag = CVBaggingClassifier(estimator, random_state=options.seed).fit(*data)
        seconds, scores = time.process_time() - start, bag.oof_proba_[:, 1]
        margins = logit(np.clip(scores, 1e-7, 1 - 1e-7))
        first.setdefault(kind, margins)
        cells = " | | "
        if len(first) == len(recipe):
            blend = sum(item.share * (first | {kind: margins})[item.name] for item in recipe)
            cells = figures(y, weights, expit(blend))
        print(f"| {name} | {figures(y, weights, scores)}{cells}{seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
