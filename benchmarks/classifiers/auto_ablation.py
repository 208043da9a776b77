"""What each ingredient of `auto` is worth: alone, and by what the blend loses without it.

DATA is as for `auto_peers.py`. The blend here has the expected shares.
"""

import argparse
import time

import numpy as np
from auto_events import events_of, figures
from scipy.special import expit, logit
from sklearn.pipeline import make_pipeline

from sigsift import AutoClassifier, CVBaggingClassifier


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    data, objects = events_of(parser.parse_args().data)
    recipe, margins, seconds = AutoClassifier(objects).recipe(len(data[1]) * 4 // 5), [], []
    for item in recipe:
        model = (
            make_pipeline(item.transformer, item.estimator) if item.transformer else item.estimator
        )
        start, bag = time.process_time(), CVBaggingClassifier(model, random_state=100).fit(*data)
        margins.append(logit(np.clip(bag.oof_proba_[:, 1], 1e-7, 1 - 1e-7)))
        seconds.append(time.process_time() - start)

    def blend(shares):
        return expit(np.average(margins, axis=0, weights=shares))

    shares = np.array([item.share for item in recipe])
    print(
        "| One copy of | AUC | Log loss | Blend without it: AUC | Log loss | Change | CPU seconds |"
    )
    for number, item in enumerate(recipe):
        without = figures(
            *data[1:], blend(shares * (np.arange(len(recipe)) != number)), blend(shares)
        )
        print(
            f"| {item.name} | {figures(*data[1:], expit(margins[number]))}{without} | {seconds[number]:.0f} |"
        )


if __name__ == "__main__":
    main()
