"""Training events are recognised under new ids and after a shift, and other events are not."""

import numpy as np
import pytest
from events_in_files import describe, toy, train, write

from sigsift.checks.seen import LeakCheck, Seen
from sigsift.errors import InputError
from sigsift.stats.fingerprints import fingerprints

S, B = toy(1500, 0.5), toy(1500, 0)


def evaluated(run, allow=(), **changes):
    write(
        sig=S | {k: f(S[k]) for k, f in changes.items()},
        bkg=B | {k: f(B[k]) for k, f in changes.items()},
    )
    metrics = run.evaluate("analysis.toml", allow=allow)
    return metrics, " ".join(metrics.warnings)


def trained(ids, **options):
    write(sig=S, bkg=B)
    describe(ids)
    return train(**options)


def test_renumbered_events_keep_their_folds(here):
    run = trained('id = "event"')
    assert "training events" not in evaluated(run, a=lambda a: a * 1.01)[1]
    metrics, warnings = evaluated(run, event=lambda n: n + 7777)
    assert metrics.auc == pytest.approx(run.metrics.auc) and "training events" not in warnings
    assert list(run.predict("bkg.root").score) == list(run.scores.query("sample == 'b'").score)


@pytest.mark.parametrize("split", ["event-id", "stratified"])
def test_a_shifted_copy_is_refused_without_an_id(split, here):
    run = trained("", split=split)
    with pytest.raises(InputError, match="shifted copies"):
        evaluated(run, a=lambda a: a * 1.1)
    slightly = {"a": lambda a: a * 1.0001, "b": lambda b: b + 0.001}
    assert "shifted copies" in evaluated(run, "training_events", **slightly)[1]
    write(sig=toy(1500, 0.5, 9), bkg=toy(1500, 0, 9))
    assert "training events" not in " ".join(run.evaluate("analysis.toml").warnings)


def test_with_the_entry_as_id_a_shifted_copy_keeps_its_folds(here):
    run = trained('id = "Entry$"')
    metrics, warnings = evaluated(run, a=lambda a: a * 1.0001)
    assert metrics.auc == pytest.approx(run.metrics.auc, abs=0.002)
    assert "training events" not in warnings


DRAWS = {
    "wide": lambda rng, n: rng.normal(size=(n, 12)),
    "one column": lambda rng, n: rng.normal(size=(n, 1)),
    "rounded": lambda rng, n: rng.normal(size=(n, 2)).round(2),
    "counts": lambda rng, n: rng.poisson(6, (n, 4)),
    "half undefined": lambda rng, n: np.where(
        rng.random((n, 1)) < 0.5, np.nan, rng.normal(size=(n, 3))
    ),
}


def warnings_on(training, scored, routes=True):
    training, keys = np.float32(training), np.arange(len(training))
    check = LeakCheck(Seen.of(fingerprints(training), keys, training[:5000], keys[:5000]), routes)
    for part in np.array_split(np.float32(scored), 7):
        check.add(part, np.full(len(part), -1))
    return list(map(str, check.faults()))


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("count", [60, 3000, 40_000])
def test_independent_events_draw_no_warning(kind, count, rng):
    assert warnings_on(DRAWS[kind](rng, count), DRAWS[kind](rng, 20_000)) == []


def test_a_shuffled_shifted_part_of_a_large_sample_is_found(rng):
    training = DRAWS["wide"](rng, 200_000)
    assert "shifted" in warnings_on(training, 1.05 * rng.permutation(training)[:50_000])[0]
