"""A toy resonance search, for the tests of scans, `decorrelate` and `robust_to`."""

import numpy as np
import pandas as pd
import pytest

from sigsift.export import cpp_header

TREES = {
    "model": "xgboost",
    "parameters": {"n_estimators": 30, "max_depth": 3, "learning_rate": 0.3},
}
SCALE = '[systematics.scale]\nup.columns.m = "m * 1.05"\ndown.columns.m = "m * 0.95"\n'


def draw(count, mass=None, seed=0):
    """The background falls in `m`. `pt` follows `m`, and `x` is independent of it."""
    rng = np.random.default_rng([seed, mass or 0])
    m = mass * rng.normal(1, 0.08, count) if mass else 150 + rng.exponential(250, count)
    return pd.DataFrame(
        {
            "event": np.arange(count) + seed * 10**6,
            "m": m,
            "pt": m * rng.lognormal(-1, 0.2, count),
            "x": rng.normal(1 if mass else 0, 1, count),
            "w": rng.choice([1, -1], count, p=[0.95, 0.05]) / count,
        }
    )


def write(
    folder,
    masses,
    top="",
    tables="",
    keys="parameters = {{ mass = {} }}",
    untrained=(),
    shuffle=False,
):
    """An analysis.toml. With `shuffle`, the signals are drawn like the background."""
    folder.mkdir(exist_ok=True)
    text = f'weight = "w"\nid = "event"\nluminosity = 1\n{top}\n{tables}\n'
    samples = {"qcd": (draw(6000), 'role = "background"\nscale = 5000')}
    for mass in masses:
        own = (
            f'role = "signal"\n{keys.format(mass)}\ntrain = {str(mass not in untrained).lower()}\n'
        )
        own += f"cross_section = {300 * (300 / mass) ** 4}\nsum_of_weights = 1"
        samples[f"z{mass}"] = draw(1200, seed=mass) if shuffle else draw(1200, mass), own
    for name, (frame, own) in samples.items():
        frame.to_parquet(folder / f"{name}.parquet")
        text += f'[samples.{name}]\nfiles = "{name}.parquet"\n{own}\n'
    (path := folder / "analysis.toml").write_text(text)
    return path


def exported_scores(run, rows, ids, folder, **options):
    """From ONNX Runtime and from the header, of shape (2, rows)."""
    onnx_model = pytest.importorskip("sigsift.export.onnx_model")
    if not (compiler := cpp_header.compiler()):
        pytest.skip("There is no C++ compiler")
    rows, ids = np.asarray(rows, np.float32), np.asarray(ids)[:, None]
    run.export("onnx", folder / "m.onnx", **options)
    run.export("cpp", folder / "m.h", **options)
    compiled = cpp_header.columns(
        compiler, (folder / "m.h").read_text(), "sigsift_model", 1, rows, ids, folder
    )
    return np.array([onnx_model.run((folder / "m.onnx").read_bytes(), rows, ids), compiled[0]])
