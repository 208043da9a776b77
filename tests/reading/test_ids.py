"""Ids are exact, and decide the fold."""

import ntuples
import numpy as np
import pandas as pd
import pytest

import sigsift
from sigsift.errors import InputError
from sigsift.folds import PRIME, hashed_folds


def read(tmp_path, suffix="root", **columns):
    count = len(next(iter(columns.values())))
    frame = pd.DataFrame(columns | {"x": np.ones(count), "label": np.arange(count) % 2})
    path = tmp_path / f"events.{suffix}"
    if suffix == "root":
        ntuples.write(path, {name: frame[name].to_numpy() for name in frame})
    else:
        getattr(frame, f"to_{suffix}")(path)
    return ntuples.read({"files": str(path), "label": "label", "id": [*columns], "features": "x"})


@pytest.mark.parametrize("suffix", ["root", "parquet", "csv"])
def test_ids_keep_all_64_bits(suffix, tmp_path):
    event = np.uint64([2**53, 2**53 + 1, 2**63 - 1, 2**64 - 1])
    np.testing.assert_array_equal(read(tmp_path, suffix, event=event).ids.view(np.uint64), event)


@pytest.mark.parametrize("event", [np.float32([1, 2**25]), [1, 2.0**60], [1, 1.5], [1, np.nan]])
def test_an_id_that_may_have_been_rounded_is_refused(event, tmp_path):
    with pytest.raises(InputError, match="entry 1: 'event'.*exact whole number"):
        read(tmp_path, event=event)


def test_an_id_repeats_only_if_all_its_columns_do(tmp_path):
    run, event = [1, 2, 1, 1], [7, 7, 7 + PRIME, 8]  # the first and third share a hash
    assert len(read(tmp_path, run=run, event=event)) == 4
    with pytest.raises(InputError, match="Duplicate event.*entry 0 and .*entry 4"):
        read(tmp_path, run=[*run, 1], event=[*event, 7])


@pytest.mark.parametrize("step", [1, 2, 10, 2**32])
def test_regular_ids_fill_the_folds_evenly(step):
    keys = ntuples.FIRST_EVENT + step * np.arange(20_000)
    first, second = (hashed_folds(keys, 5, repeat, seed=0) for repeat in (0, 1))
    np.testing.assert_allclose(np.bincount(5 * first + second), 800, rtol=0.15)


def test_without_ids_predict_gives_the_out_of_fold_scores_in_any_order(tmp_path, rng):
    label = np.arange(600) % 2
    frame = pd.DataFrame({"x": rng.normal(label), "y": rng.normal(size=600), "label": label})
    frame.loc[::7, "y"] = np.nan
    run = sigsift.train(frame, tmp_path / "run", label="label", repeats=2, **ntuples.QUICK)
    frame[::-1].to_csv(tmp_path / "reversed.csv")
    scores = run.predict(tmp_path / "reversed.csv", jobs=1).score
    np.testing.assert_array_equal(scores[::-1], run.scores.score)
