"""Kill training with SIGKILL at seeded points, and check what each resume gives.

Every attempt is a fork of a process that has already trained once, so it costs no imports.
Run this as a program, never inside pytest, whose process has threads:

    python tests/killing.py FOLDER RUNS KILLS_IN_EACH [SEED]
"""

import json
import os
import resource
import signal
import sys
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import sigsift
from sigsift.higgsml.toys import simulate
from sigsift.storage import atomic

MEMBERS, EPOCHS = 4, 6
MOMENTS = ("before a write", "in a write", "before a rename", "on a timer")
FILES = [
    "run.json",
    *(name for n in range(MEMBERS) for name in (f"checkpoints/{n}/", f"members/{n:04d}")),
    *("folds", "seen", "inspection", "tables/0000", "scoring"),
    *("scores.parquet", "discriminant", "assessed", "metrics.json"),
    *("figures/", "report.html", "complete.json"),
]


def train(events, output):
    parameters = {"hidden": "48,48", "epochs": EPOCHS, "initial_deviation": 0.2}
    return sigsift.train(
        events, output, model="melis", parameters=parameters | {"learning_rate": 0.3},
        folds=2, repeats=MEMBERS // 2, resamples=100, jobs=1, progress=False, resume=True,
    )  # fmt: skip


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def arm(run, file, moment, rng):
    """Die at a moment of writing `file`; for checkpoints and figures, of one of the first few."""
    passes = [int(rng.integers(EPOCHS - 1)) if file.endswith("/") else 0]
    check_target = atomic.check_target

    def trigger(path):  # every atomic write begins here
        check_target(path)
        if not str(path).startswith(f"{run}/{file}"):
            return
        passes[0] -= 1
        if passes[0] != -1:
            return
        if moment == "before a write":
            die()
        elif moment == "in a write":  # the kernel writes this many bytes, and then signals
            signal.signal(signal.SIGXFSZ, die)
            size = int(rng.integers(1, 2000 if file.endswith("/") else 200))
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        elif moment == "before a rename":
            sys.addaudithook(lambda event, _: event == "os.rename" and die())
        else:
            signal.signal(signal.SIGPROF, die)
            signal.setitimer(signal.ITIMER_PROF, rng.uniform(0.001, 0.02))

    atomic.check_target = trigger


def was_killed(events, run, *point):
    """Train in a child, which dies at `point` if there is one and it gets there."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of idle threads
        child = os.fork()
    if not child:
        try:
            if point:
                arm(run, *point)
            train(events, run)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL), f"{run} failed to resume, on its way to {point[:2]}"
    return bool(code)


def check_refused(run):
    try:
        sigsift.load(run)
    except sigsift.InputError as error:
        assert str(run) in str(error)
    else:
        assert (run / "complete.json").exists(), f"{run} is incomplete, but loads"


def trial(events, run, kills, rng, tally):
    """Kill one run several times, each at a later file, and let it finish."""
    moments = rng.permutation(np.resize(rng.permutation(MOMENTS), kills))
    for at, moment in zip(np.sort(rng.choice(len(FILES), kills, False)), moments, strict=True):
        before = set(run.rglob(f"{atomic.PARTIAL_PREFIX}*"))
        if not was_killed(events, run, FILES[at], moment, rng.spawn(1)[0]):
            return
        if moment == "in a write":
            assert set(run.rglob(f"{atomic.PARTIAL_PREFIX}*")) - before, "nothing was cut short"
        check_refused(run)
        tally.update(["kills", str(moment), f"at {FILES[at].split('/')[0]}"])
    was_killed(events, run)


def campaign(folder, runs, kills, seed=0):
    """Counts of the kills, the runs, and the runs that ended as an unbroken one does."""
    folder, tally = Path(folder).resolve(), Counter()
    frame = pd.DataFrame(next(simulate(2000, seed=1)))
    frame.to_csv(events := folder / "events.csv", index=False)
    unbroken = train(events, folder / "unbroken")
    os.environ["SIGSIFT_CHECKPOINT_SECONDS"] = "0"
    for number in range(runs):
        run = folder / f"run-{number}"
        trial(events, run, kills, np.random.default_rng([seed, number]), tally)
        resumed = sigsift.load(run)
        tally["runs"] += 1
        tally["identical"] += (
            resumed.scores.equals(unbroken.scores)
            and resumed.metrics == unbroken.metrics
            and resumed.predict(frame, jobs=1).equals(unbroken.predict(frame, jobs=1))
            and not any(run.rglob(f"{atomic.PARTIAL_PREFIX}*"))
        )
    return tally


if __name__ == "__main__":
    print(json.dumps(campaign(sys.argv[1], *map(int, sys.argv[2:]))))  # noqa: T201
