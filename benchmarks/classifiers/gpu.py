"""The contest's 70 networks on one GPU: agreement with the CPU, time, and where it goes."""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from sigsift import CVBaggingClassifier, MelisFeatures
from sigsift.higgsml.toys import simulate
from sigsift.kinematics import HIGGSML_FEATURES
from sigsift.learning.presets import melis_network
from sigsift.networks.devices import find_device, jax


def toys(events):
    frame = pd.concat(map(pd.DataFrame, simulate(events)))
    y = (frame["Label"] == "s").to_numpy(int)
    return frame[list(HIGGSML_FEATURES)].to_numpy(np.float32), y, frame["Weight"].to_numpy()


def train(data, repeats, **changes):
    """Out-of-fold scores of a bag of Melis's networks, and its seconds."""
    member = make_pipeline(MelisFeatures(), melis_network(**changes))
    bag = CVBaggingClassifier(member, folds=2, repeats=repeats, n_jobs=-1, random_state=0)
    start = time.perf_counter()
    return bag.fit(*data).oof_proba_[:, 1], time.perf_counter() - start


def auc(data, scores):
    return roc_auc_score(data[1], scores, sample_weight=data[2])


def agreement(_):
    """The GPU against the sparse kernel, with another seed's networks for scale."""
    for events, epochs in ((2_000, 1), (50_000, 20)):
        data = toys(events)
        cpu, gpu, again = (
            train(data, 2, epochs=epochs, device=device)[0] for device in ("cpu", "gpu", "gpu")
        )
        gaps = np.abs(cpu - gpu)
        print(
            f"{events:,} events, {epochs} epochs: scores differ by {gaps.mean():.1e} on average and "
            f"{gaps.max():.1e} at most; AUC {auc(data, cpu):.5f} (CPU), {auc(data, gpu):.5f} (GPU); "
            f"two GPU runs differ by {np.abs(gpu - again).max():.1e} at most"
        )


def timing(options):
    data = toys(options.events)
    scores, seconds = train(data, options.repeats, epochs=options.epochs, device="gpu")
    memory = find_device("gpu").memory_stats()["peak_bytes_in_use"] / 1e9
    print(
        f"{2 * options.repeats} networks, {options.epochs} epochs: {seconds:.1f} s, "
        f"{memory:.1f} GB on the GPU, AUC {auc(data, scores):.5f}"
    )


def profile(options):
    """The kernels' time in one epoch."""
    data, kernels = toys(options.events), Counter()
    train(data, options.repeats, epochs=1, device="gpu")  # compiles
    with tempfile.TemporaryDirectory() as folder:
        quiet = jax.profiler.ProfileOptions()
        quiet.python_tracer_level = 0
        with jax.profiler.trace(folder, profiler_options=quiet):
            train(data, options.repeats, epochs=1, device="gpu")
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    for line in trace.find_plane_with_name("/device:GPU:0").lines:
        for event in line.events if line.name.startswith("Stream") else ():
            kernels[event.name] += event.duration_ns / 1e9
    print(f"{kernels.total():.2f} s in {len(kernels)} kernels")
    for name, seconds in kernels.most_common(25):
        print(f"{seconds / kernels.total():6.1%}  {name[:90]}")


def main():
    parts = {part.__name__: part for part in (agreement, timing, profile)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--events", type=int, default=250_000)
    parser.add_argument("--repeats", type=int, default=35)
    parser.add_argument("--epochs", type=int, default=200)
    options = parser.parse_args()
    print(f"{find_device('gpu').device_kind}, JAX {jax.__version__}")
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
