"""Tiny trainings for the tests of shards, resuming, streaming and Dask."""

import sys

import numpy as np

import sigsift
from sigsift.storage import objects

TREES = {"n_estimators": 4, "max_depth": 3}
COMMAND = [sys.executable, "-c", "from sigsift.cli.main import main; main()"]


def train(data, output, **options):
    """With `shard="1/1"` it trains all members and skips the report, which takes seconds."""
    settings = {"model": "xgboost", "parameters": TREES, "folds": 3, "resamples": 100, "jobs": 1}
    return sigsift.train(data, output, progress=False, **settings | options)


def command(data, output, *more):
    """The same training as a process."""
    sets = [f"--set={key}={value}" for key, value in TREES.items()]
    options = ["--model=xgboost", "--folds=3", "--resamples=100", "--jobs=1", *sets]
    return [*COMMAND, "train", str(data), "-o", str(output), *options, *more]


def saved(run):
    """The numbers of the members in a run's folder."""
    return sorted(int(path.stem) for path in run.glob("members/[0-9]*"))


def held_out(run):
    """All members' scores of the events that they left out."""
    paths = sorted(run.glob("members/[0-9]*"))
    return np.concatenate([objects.load(path).held_out[:, 1] for path in paths])
