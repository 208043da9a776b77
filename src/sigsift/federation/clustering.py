"""HDBSCAN with its parameters chosen by Optuna, and the points that stand for its clusters."""

import warnings

import numpy as np

_LEAST_POINTS = 40


def search_clusters(
    points: np.ndarray, trials: int, seed: int
) -> tuple[np.ndarray, dict[str, float]]:
    """Labels (-1 for noise) and the parameters of the clustering with the best DBCV.

    The score is `relative_validity_`, which approximates DBCV on HDBSCAN's own spanning
    tree: the exact index needs memory quadratic in the points.
    """
    import optuna

    best: tuple[float, np.ndarray, dict[str, float]] = (-np.inf, np.full(len(points), -1), {})
    if len(np.unique(points, axis=0)) < _LEAST_POINTS:
        return best[1:]
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(n_startup_trials=6, seed=seed)
        )
        for _ in range(trials):
            trial = study.ask()
            trial.suggest_int(
                "min_cluster_size", max(5, len(points) // 50), len(points) // 5, log=True
            )
            trial.suggest_int("min_samples", 3, min(100, len(points) // 10), log=True)
            labels, validity = _cluster(points, trial.params)
            study.tell(trial, validity)
            if labels.max() > 0 and validity > best[0]:
                best = validity, labels, trial.params | {"dbcv": validity}
    finally:
        optuna.logging.set_verbosity(verbosity)
    return best[1:]


def _cluster(points: np.ndarray, parameters: dict[str, float]) -> tuple[np.ndarray, float]:
    import hdbscan

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # from identical points
        found = hdbscan.HDBSCAN(gen_min_span_tree=True, core_dist_n_jobs=1, **parameters).fit(
            points.astype(float)
        )
        validity = found.relative_validity_ if found.labels_.max() > 0 else -1.0
    return found.labels_, float(np.nan_to_num(validity, nan=-1.0))


def outline(points: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of about `count` points that cover every cluster up to its borders.

    Each is the clustered point farthest from those taken from its own cluster so far.
    """
    gaps, chosen = np.where(labels >= 0, np.inf, 0), list[int]()
    while gaps.max() > 0 and (len(chosen) < count or np.isinf(gaps.max())):
        chosen.append(int(gaps.argmax()))
        in_cluster = labels == labels[chosen[-1]]
        gaps[in_cluster] = np.minimum(
            gaps[in_cluster], np.square(points[in_cluster] - points[chosen[-1]]).sum(1)
        )
    return np.array(chosen)
