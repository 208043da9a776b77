"""Varied trees and files, where they meet friends, folders of trees and jobs without events."""

import numpy as np
import pandas as pd
import pytest
from events_in_files import describe, toy, train, warned, write_trees
from toy_analysis import assess

from sigsift.errors import InputError
from sigsift.runs import contents

SIGNAL, TOP = toy(300, 1), toy(300, 0)
ORDER = np.random.default_rng(0).permutation(300)
RUNS = {"sumw": np.array([500.0])}
SUMMED = 'cross_section = 9\nsum_of_weights = "Runs:sumw"'
FRIENDLY = 'id = "event"\nfeatures = ["a", "c"]\nfriends = '


def rows(columns, chosen):
    return {name: values[chosen] for name, values in columns.items()}


def shifted(columns):
    return columns | {"a": columns["a"] + 0.5}


def varied(up, columns='a = "a + 0.5"'):
    """The systematic x, beside y, which does the same by shifting columns."""
    return (
        f'[systematics.x]\nsamples = "b"\nup = {{ {up} }}\n'
        f'[systematics.y]\nsamples = "b"\nup = {{ columns = {{ {columns} }} }}'
    )


def check_equals_the_shift(run):
    (template,) = contents.assessment(run.folder).regions.values()
    assert template.variations["x"]["up"] == pytest.approx(template.variations["y"]["up"])
    assert template.variations["x"]["up"] != pytest.approx(template.sums)


@pytest.fixture(autouse=True)
def files(here):
    write_trees("sig.root", nominal=SIGNAL, nominal_more={"c": SIGNAL["b"]})
    write_trees("extra/sig.root", nominal={"c": SIGNAL["b"]})
    write_trees("extra/top.root", nominal={"c": TOP["b"]})


def with_friends(friends, systematics):
    top, signal = f'{FRIENDLY}"{friends}"', 'files = "sig.root:nominal"'
    return describe(top, signal, 'files = "top.root:nominal"', systematics)


@pytest.mark.parametrize("friends", ["extra/{stem}.root", ":{tree}_more"])
def test_a_varied_tree_has_its_own_friend(friends, caplog):
    nominal, jes = {"c": TOP["b"]}, {"c": TOP["b"][ORDER] + 1}
    trees = {"nominal": TOP, "JES": rows(shifted(TOP), ORDER)}
    write_trees("top.root", **trees, nominal_more=nominal, JES_more=jes)
    write_trees("extra/top.root", nominal=nominal, JES=jes)
    run = train(data=with_friends(friends, varied('tree = "JES"', 'a = "a + 0.5", c = "c + 1"')))
    check_equals_the_shift(run)
    expected = run.predict("top.root:nominal", variations=True).score_y_up[ORDER]
    np.testing.assert_array_equal(run.predict("top.root:JES").score, expected)
    assert not warned(run, "friends") and "gets its friend" not in caplog.text


@pytest.mark.parametrize("up", ['tree = "JES"', 'files = "jes/top.root"'])
def test_a_nominal_friend_serves_only_the_same_rows(up):
    def write(jes):
        write_trees("top.root", nominal=TOP, JES=jes)
        write_trees("jes/top.root", nominal=jes)

    write(shifted(TOP))
    run = train(data=with_friends("extra/{stem}.root", varied(up)))
    check_equals_the_shift(run)
    assert warned(run, "reads the nominal `friends` (extra/top.root:nominal)")
    write(rows(shifted(TOP), ORDER))
    with pytest.raises(InputError, match="friend of top.root:nominal, whose rows have other ids"):
        train("shuffled")
    write(rows(shifted(TOP), ORDER[1:]))
    with pytest.raises(InputError, match="up of 'x' can't be read.* has 300 rows, and not 299"):
        train("fewer")


def test_predict_doubts_a_nominal_friend_for_another_tree(caplog):
    write_trees("top.root", nominal=TOP, JES=rows(TOP, ORDER))
    run = train(data=with_friends("extra/{stem}.root", ""))
    run.predict("top.root:nominal")
    assert "gets its friend" not in caplog.text
    run.predict("top.root:JES", allow="training_events")
    assert "top.root:JES isn't the tree that the run read" in caplog.text


def test_a_varied_files_friend_is_an_input():
    write_trees("top.root", nominal=TOP)
    write_trees("jes.root", nominal=rows(shifted(TOP), ORDER))
    write_trees("extra/jes.root", nominal={"c": TOP["b"][ORDER]})
    run = train(data=with_friends("extra/{stem}.root", varied('files = "jes.root"')))
    check_equals_the_shift(run)
    assert not warned(run, "friends")
    with pytest.raises(InputError, match="is an input"):
        run.write_predictions("jes.root", "extra/{stem}.root")
    write_trees("extra/jes.root", nominal={"c": TOP["b"][ORDER] + 1})
    assert warned(assess(run, "changed", cut=0.5), "as the run run read them: extra/jes.root")


def test_each_folder_is_varied():
    parts = [rows(TOP, slice(100 * n, 100 * n + 100)) for n in range(3)]
    trees = {f"DF_{n}/cand": part for n, part in enumerate(parts)}
    trees |= {f"DF_{n}/JES": shifted(part) for n, part in enumerate(parts)}
    write_trees("top.root", **trees)

    def analysis(tree):
        files = 'files = "sig.root:nominal"', 'files = "top.root:DF_*/cand"'
        return describe('id = "event"', *files, varied(f'tree = "{tree}"'))

    check_equals_the_shift(train(data=analysis("DF_*/JES")))
    with pytest.raises(InputError, match="takes 1 of the trees in .*top.root.* nominal events 3"):
        train("one", analysis("DF_1/JES"))
    del trees["DF_2/JES"]
    write_trees("top.root", **trees)
    with pytest.raises(InputError, match="takes 2 of the trees"):
        train("two", analysis("DF_*/JES"))


@pytest.mark.parametrize("up", ['tree = "JES"', 'files = "jes_*.root"'])
@pytest.mark.parametrize("has_trees", [False, True])
def test_a_job_without_events_counts_in_both_sums(up, has_trees):
    none = {"event": np.zeros(0, int)}
    write_trees("top_1.root", Runs=RUNS, **({"nominal": none, "JES": none} if has_trees else {}))
    write_trees("top_2.root", Runs=RUNS, nominal=TOP, JES=shifted(TOP))
    write_trees(
        "jes_1.root", Runs={"sumw": np.array([800.0])}, **({"T": none} if has_trees else {})
    )
    write_trees("jes_2.root", Runs={"sumw": np.array([200.0])}, T=shifted(TOP))
    files = 'files = "sig.root:nominal"', f'files = "top_*.root:nominal"\n{SUMMED}'
    run = train(data=describe('id = "event"\nluminosity = 100', *files, varied(up)))
    assert run.metrics.samples["b"]["yield"] == pytest.approx(300 * 0.9)
    check_equals_the_shift(run)


def test_a_job_may_have_only_varied_events():
    first, rest = rows(TOP, slice(100)), rows(TOP, slice(100, None))
    write_trees("top_1.root", nominal=rows(TOP, slice(0)), JES=first)
    write_trees("top_2.root", nominal=rest, JES=rest)
    files = 'files = "sig.root:nominal"', 'files = "top_*.root:nominal"'
    run = train(data=describe('id = "event"', *files, varied('tree = "JES"')))
    (template,) = contents.assessment(run.folder).regions.values()
    assert template.variations["x"]["up"].sum() - template.sums.sum() == pytest.approx(100)


def test_a_varied_file_stands_for_one_data_frame():
    frames = {"signal": pd.DataFrame(SIGNAL), "top": pd.DataFrame(TOP)}
    write_trees("jes.root", nominal=shifted(TOP))
    options = {"features": ["a", "b"], "weight": "weight", "id": "event"}
    with pytest.raises(InputError, match="can't stand for each of 'signal', 'top'"):
        train(data=frames, systematics={"x": {"up": {"files": "jes.root"}}}, **options)
    systematics = {
        "x": {"samples": "top", "up": {"files": "jes.root"}},
        "y": {"samples": "top", "up": {"columns": {"a": "a + 0.5"}}},
    }
    check_equals_the_shift(train(data=frames, systematics=systematics, **options))
