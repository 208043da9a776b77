"""Run a study: say its cost, do the trials that are missing, and write the results."""

import json
import logging
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import sigsift
from sigsift.assessment.metrics import SIMULATED, without_nan
from sigsift.errors import InputError, check_choice
from sigsift.learning.parameters import Parameters
from sigsift.report.style import Header, render, styled
from sigsift.storage import objects
from sigsift.storage.atomic import PARTIAL_PREFIX, write_bytes, write_json
from sigsift.studies import bagging, federation, mnist, variants
from sigsift.studies.plans import Budget, Setup, Study, Trial
from sigsift.tasks import progress
from sigsift.tasks.runners import job_count

logger = logging.getLogger(__name__)

STUDIES: dict[str, Callable[[Setup], Study]] = {
    "bag-size": bagging.bag_size,
    "out-of-bag": bagging.out_of_bag,
    "feature-histograms": variants.feature_histograms,
    "features": variants.features,
    "regularisation": variants.regularisation,
    "data-size": variants.data_size,
    "activations": variants.activations,
    "mnist": mnist.table,
    "leaderboard": bagging.leaderboard,
    "federation": federation.study,
}
BUDGETS = {
    "tiny": Budget(events=1500, epochs=2, repeats=1, width=48),
    "small": Budget(events=70_000, epochs=30, repeats=2, width=600),
    "paper": Budget(events=None, epochs=200, repeats=10, width=600),
}
_SETTINGS = "settings.json"
_FEW_EPOCHS = 5
_UNTRAINED = "So few epochs only test the machinery: the networks have learned next to nothing."


def chosen_budget(name: str, changes: Mapping[str, object]) -> Budget:
    """Return a named budget with the user's changes."""
    check_choice("The budget", name, BUDGETS)
    parameters = Parameters(changes)
    budget = parameters.apply(replace(BUDGETS[name]))
    parameters.finish(name, "budget")
    return budget


def run_study(name: str, setup: Setup, folder: Path, dry_run: bool = False) -> dict[str, Any]:
    """Write `NAME.png`, `NAME.pdf`, `NAME.csv` and `settings.json`, and return the tables."""
    check_choice("The study", name, STUDIES)
    check_choice("The device", setup.device, ("cpu", "gpu"))
    if setup.device == "gpu":
        from sigsift.networks.devices import find_device

        find_device("gpu")
    study = STUDIES[name](setup)
    identity = {
        "study": name,
        **vars(setup.budget),
        "seed": setup.seed,
        "device": setup.device,
        "data_sha256": study.digest,
    }
    _check_folder(folder, identity)
    paths = {
        key: folder / "trials" / f"{re.sub(r'[^a-z0-9.]+', '-', key.lower())}.safetensors"
        for key in study.trials
    }
    missing = {key: trial for key, trial in study.trials.items() if not paths[key].exists()}
    cost = _cost(list(missing.values()), len(study.trials), setup)
    if dry_run:
        return {"study": name, "summary": cost}
    logger.info("%s", cost)

    (folder / "trials").mkdir(parents=True, exist_ok=True)
    write_json(
        folder / _SETTINGS,
        identity
        | {"data": setup.data, "simulated": study.simulated, "sigsift": sigsift.__version__},
    )
    edges = np.cumsum([0, *(trial.operations for trial in missing.values())])
    with progress.bar(name):
        for number, (key, trial) in enumerate(missing.items()):
            with progress.portion(*edges[number : number + 2] / edges[-1]):
                objects.save(paths[key], trial.run())
    results = {key: objects.load(path) for key, path in paths.items()}
    return _write(name, study, results, folder, bool(results) and setup.budget.epochs < _FEW_EPOCHS)


def _check_folder(folder: Path, identity: Mapping[str, object]) -> None:
    if not (folder / _SETTINGS).exists():
        if folder.is_file() or any(
            p.name != "trials" and not p.name.startswith(PARTIAL_PREFIX) for p in folder.glob("*")
        ):
            raise InputError(f"{folder} holds something other than a study. Name a new folder.")
        return
    try:
        before = dict(json.loads((folder / _SETTINGS).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{folder / _SETTINGS} is damaged ({error}). Name a new folder."
        ) from error
    if changes := [
        f"{k} was {before.get(k)!r} and is now {v!r}"
        for k, v in identity.items()
        if before.get(k) != v
    ]:
        raise InputError(f"{folder} holds another study: {'; '.join(changes)}. Name a new folder.")


def _cost(trials: list[Trial], planned: int, setup: Setup) -> str:
    """Scaled by this machine's speed at a matrix product, of which training reaches about half."""
    if not trials:
        return f"0 of {planned} trials to do: writing the results takes seconds."
    matrix = np.ones((600, 600), np.float32)
    with threadpool_limits(1):
        np.dot(matrix, matrix)
        start = time.perf_counter()
        np.dot(matrix, matrix)
        speed = 600**3 / (time.perf_counter() - start)
    cores = job_count(setup.jobs)
    minutes = sum(trial.operations / speed / min(cores, trial.models) for trial in trials) / 60
    if minutes < 1.5:
        span = "a minute or so"
    elif minutes < 120:
        span = f"roughly {minutes:.0f} minutes"
    else:
        span = f"roughly {minutes / 60:.0f} hours"
    machine = "1 CPU core" if cores == 1 else f"{cores} CPU cores"
    if setup.device == "gpu":
        machine += ", and less on the GPU"
    models = sum(trial.models for trial in trials)
    return f"{len(trials)} of {planned} trials to do, with {models} models: {span} on {machine}."


def _write(
    name: str, study: Study, results: dict[str, object], folder: Path, untrained: bool
) -> dict[str, Any]:
    notes, texts = [], []
    if study.simulated:
        notes.append("Simulated toy events")
        texts.append(SIMULATED)
    if untrained:
        notes.append("Barely trained")
        texts.append(_UNTRAINED)
    with styled():
        outcome = study.conclude(results)
        for part, figure in outcome.figures.items():
            for kind, content in render(
                figure, ("png", "pdf"), Header(note="; ".join(notes))
            ).items():
                write_bytes(folder / f"{name}{part}.{kind}", content)
    for part, rows in outcome.tables.items():
        frame = pd.DataFrame(rows)
        write_bytes(folder / f"{name}{part}.csv", frame.to_csv(index=False).encode())
        texts.append(frame.to_string(index=False, na_rep="", float_format="{:.4f}".format))
    tables = without_nan({name + part: rows for part, rows in outcome.tables.items()})
    return {
        "study": name,
        "simulated": study.simulated,
        "tables": tables,
        "summary": "\n\n".join([*texts, f"Wrote {folder}."]),
    }
