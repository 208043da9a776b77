"""Sets of weights, patterns and splits equal the systematics that are written out by hand."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import toy_analysis
import uproot
from fits_alone import (
    FIT,
    SELECTIONS,
    YIELDS,
    analysis,
    assert_same_results,
    events,
    fitted,
    parameters,
    samples,
    write_samples,
)

import sigsift
from sigsift import InputError
from sigsift.workflow.starting import start_analysis

BASE = SELECTIONS + samples()
AS_SIMULATED = FIT + "smooth = false\n"
SLOPES = np.array([0.02, -0.03, 0.01, 0.04])


def members(frame):
    return 1 + np.outer(frame.m - 4, SLOPES)


@pytest.fixture(autouse=True)
def files(here):
    twins = {
        f"m_{source}{side}": lambda frame, factor=1 + sign * size: frame.m * factor
        for source, size in {"jesAbsolute": 0.03, "jesFlavour": 0.05}.items()
        for side, sign in {"Up": 1, "Down": -1}.items()
    }
    write_samples(
        weights=lambda frame: list(members(frame)),
        unused=1.0,
        unused_jesOtherUp=2.0,
        sf_lightUp=lambda frame: 1 + 0.01 * frame.m,
        sf_heavyUp=1.1,
        **twins,
    )


def varied_top(systematic):
    """Return the signal region's top quarks by member, and the sides in the exported workspace."""
    sigsift.fit(analysis(BASE, systematic, AS_SIMULATED), progress=False).export("pyhf", "w.json")
    [top] = [
        sample
        for sample in json.loads(Path("w.json").read_text())["channels"][0]["samples"]
        if sample["name"] == "top"
    ]
    data = {m["type"]: m["data"] for m in top["modifiers"] if m["name"] == "alpha_x"}
    sides = [np.multiply(data["histosys"][f"{s}_data"], data["normsys"][s]) for s in ("hi", "lo")]
    frame = pd.read_parquet("top.parquet").query("met > 1")
    filled = [
        np.histogram(frame.m, [0, 2, 4, 6, 10], weights=frame.w * f)[0] for f in members(frame).T
    ]
    return np.array(top["data"]), np.array(filled), sides


@pytest.mark.parametrize("stated", ['"weights"', '["weights[0]", "weights[1]", "weights[3]"]'])
def test_an_envelope_takes_each_bins_extremes(stated):
    _, filled, (up, down) = varied_top(f"[systematics.x]\nenvelope = {stated}")
    np.testing.assert_allclose([up, down], [filled.max(axis=0), filled.min(axis=0)], rtol=1e-6)


def test_replicas_give_each_bins_standard_deviation():
    nominal, filled, (up, _) = varied_top('[systematics.x]\nreplicas = "weights"')
    np.testing.assert_allclose(up - nominal, filled.std(axis=0, ddof=1), rtol=1e-5)


def test_a_hessian_set_is_a_mirrored_systematic_for_each_member():
    written = "".join(f'[systematics.pdf_{n}]\nup.factor = "weights[{n + 1}]"\n' for n in range(3))
    short = fitted(BASE, '[systematics.pdf]\nhessian = "weights[1:]"', FIT)
    assert parameters(short) == ["alpha_pdf_0", "alpha_pdf_1", "alpha_pdf_2"]
    assert_same_results(short, fitted(BASE, written, FIT))
    assert list(short["breakdown"]) == ["pdf", "simulation statistics", "data statistics", "total"]


@pytest.mark.parametrize("source", ["events", "Runs:LHEPdfSumw", "Runs:sums"])
def test_members_are_renormalised_only_with_a_sum_of_weights(source):
    frame = events("top", 4000, 1, 900)
    sums = frame.w @ members(frame)
    with uproot.recreate("top.root") as file:
        file.mktree("Events", dict(frame.items()) | {"weights": ak.from_regular(members(frame))})
        shares = ak.Array([(sums / 900).tolist()])
        file.mktree(
            "Runs", {"genEventSumw": np.array([900.0]), "LHEPdfSumw": shares, "sums": 900 * shares}
        )
    normalised = 'cross_section = 900\nsum_of_weights = "Runs:genEventSumw"'
    base = (
        "luminosity = 1\n" + SELECTIONS + samples(top=normalised).replace("top.parquet", "top.root")
    )
    stated = f'[systematics.pdf]\nsamples = "top"\nhessian = "weights"\nsum_of_weights = "{source}"'
    written = "".join(
        f'[systematics.pdf_{n}]\nsamples = "top"\nup.factor = "weights[{n}] * {900 / total}"\n'
        for n, total in enumerate(sums)
    )
    assert_same_results(fitted(base, stated, FIT), fitted(base, written, FIT))


def test_an_event_with_another_number_of_members_is_refused():
    frame = pd.read_parquet("top.parquet")
    frame.assign(weights=[[1.0] * (4 + (row > 2000)) for row in range(4000)]).to_parquet(
        "top.parquet"
    )
    with pytest.raises(InputError, match=r"top.parquet, row \d+: .*len\(weights\) == 4"):
        fitted(BASE, '[systematics.x]\nenvelope = "weights"', FIT)


PATTERN = '[systematics."jes_{source}"]\nup.columns."*" = "*_jes{source}Up"\ndown.columns."*" = "*_jes{source}Down"\n'


def test_a_pattern_is_a_systematic_for_each_source_in_use():
    written = "".join(
        f'[systematics.jes_{source}]\nup.columns.m = "m_jes{source}Up"\ndown.columns.m = "m_jes{source}Down"\n'
        for source in ("Absolute", "Flavour")
    )
    written += "".join(f'[systematics.b_{k}]\nup.factor = "sf_{k}Up"\n' for k in ("heavy", "light"))
    stated = PATTERN + '[systematics."b_{kind}"]\nup.factor = "sf_{kind}Up"\n'
    short, long = fitted(BASE, stated, FIT), fitted(BASE, written, FIT)
    assert parameters(short) == parameters(long)
    assert_same_results(short, long)
    overview = sigsift.check(analysis(BASE, stated, FIT))
    assert overview.patterns["jes_{source}"]["jes_Flavour"] == [
        "m_jesFlavourUp",
        "m_jesFlavourDown",
    ]
    assert "b_{kind} gives 2 systematics" in repr(overview)


def test_a_source_varies_only_the_samples_that_have_it():
    top = pd.read_parquet("top.parquet")
    top.assign(m_jesTopUp=top.m * 1.1).to_parquet("top.parquet")
    sigsift.fit(analysis(BASE, PATTERN, FIT), progress=False).export("pyhf", "w.json")
    templates = json.loads(Path("w.json").read_text())["channels"][0]["samples"]
    assert [t["name"] for t in templates if "alpha_jes_Top" in str(t["modifiers"])] == ["top"]


def test_a_pattern_that_matches_nothing_is_refused():
    with pytest.raises(InputError, match=r"'jes_\{source\}' matches nothing.*_JES\{source\}Up"):
        sigsift.check(analysis(BASE, PATTERN.replace("*_jes", "*_JES"), FIT))


@pytest.mark.parametrize(
    ("stated", "varied"),
    [
        ("bkg", ["top", "zjets"]),
        ("background", ["top", "zjets"]),
        ("z*", ["zjets"]),
        ("top", ["top"]),
    ],
)
def test_samples_go_by_name_group_role_or_glob(stated, varied):
    base = SELECTIONS + samples(top='group = "bkg"', zjets='group = "bkg"')
    short = fitted(base, f'[systematics.x]\nsize = 0.3\nsamples = "{stated}"', FIT)
    long = fitted(base, f"[systematics.x]\nup.factor = 1.3\nsamples = {json.dumps(varied)}", FIT)
    assert_same_results(short, long)


def test_a_split_gives_each_group_or_channel_its_parameter():
    shift = 'up.columns.m = "1.04 * m"\n'
    written = "".join(f'[systematics.x_{name}]\nsamples = "{name}"\n{shift}' for name in YIELDS)
    short, long = (
        fitted(BASE, f'[systematics.x]\nsplit = "group"\n{shift}', FIT),
        fitted(BASE, written, FIT),
    )
    assert parameters(short) == parameters(long)
    assert_same_results(short, long)

    written = "".join(
        f'[systematics."x_{name}"]\nup.factor = "{cut} ? 1.2 : 1"\n'
        for name, cut in {"signal region": "met > 1", "control": "met <= 1"}.items()
    )
    short, long = (
        fitted(BASE, '[systematics.x]\nsplit = "channel"\nsize = 0.2', FIT),
        fitted(BASE, written, FIT),
    )
    assert parameters(short) == parameters(long)
    assert_same_results(short, long)


def test_a_run_takes_sets_and_patterns_into_its_cut_its_friends_and_its_assessment():
    stated = (
        PATTERN
        + '[systematics.scale]\nenvelope = "weights"\n[systematics.pdf]\nreplicas = "weights"\n'
    )
    text = 'features = ["m", "met"]\n' + BASE + stated + '[fit]\nmethod = "asymptotic"'
    run = toy_analysis.train(analysis(text), "run")
    at_cut = run.metrics.systematics
    assert {name: list(sides) for name, sides in at_cut.items()} == {
        **dict.fromkeys(["jes_Absolute", "jes_Flavour", "scale"], ["up", "down"]),
        "pdf": ["up"],
    }
    friend = run.predict("higgs.parquet", weights=True, variations=True)
    selected = [friend[f"weight_scale_member_{n}"] @ friend.selected for n in range(4)]
    assert at_cut["scale"]["up"]["signal"] == pytest.approx(max(selected))
    opened = toy_analysis.assess(run, "opened", "analysis.toml", unblind=True)
    assert opened.metrics.changed_since_blind == []


def test_init_proposes_the_systematics_that_it_finds():
    for name in ("higgs", "top"):
        frame = pd.read_parquet(f"{name}.parquet").rename(columns={"w": "weight"})
        nine = [[1.0 + 0.01 * n for n in range(9)]] * len(frame)
        frame.assign(LHEScaleWeight=nine).to_parquet(f"mc_{name}.parquet")
    start_analysis(["mc_higgs.parquet", "mc_top.parquet"], path := Path("new.toml"))
    start, _, rest = path.read_text().partition("# The files have this systematic")
    lines = [line.removeprefix("# ") for line in rest.splitlines()[1:] if "files have" not in line]
    path.write_text(start + "\n".join(lines).partition("[model]")[0])
    found = sigsift.check(path).patterns
    assert {"jesAbsolute", "jesFlavour"} <= set(found["{source}"])
    assert found["scale"]["scale"] == ["the envelope of 6 weights"]


def test_a_source_with_only_a_down_keeps_its_sign():
    for name in ("higgs", "top", "zjets"):
        frame = pd.read_parquet(f"{name}.parquet")
        frame.assign(m_jesLoneDown=0.97 * frame.m).to_parquet(f"{name}.parquet")
    lone = fitted(BASE, PATTERN, FIT)["impacts"]["alpha_jes_Lone"]
    sides = 'up.columns.m = "1.03 * m"\ndown.columns.m = "0.97 * m"'
    both = fitted(BASE, PATTERN, "[systematics.both]", sides, FIT)["correlations"]
    assert lone["constraint"] < 1 and both["alpha_both"]["alpha_jes_Lone"] < -0.1


def test_a_side_that_matches_nothing_or_that_one_sample_lacks_is_refused():
    with pytest.raises(InputError, match="matches nothing.*Its up looks for"):
        fitted(BASE, PATTERN.replace("}Up", "}up"), FIT)
    pd.read_parquet("top.parquet").drop(columns="m_jesFlavourUp").to_parquet("top.parquet")
    with pytest.raises(InputError, match="top lack the up of 'jes_Flavour'"):
        fitted(BASE, PATTERN, FIT)


@pytest.mark.parametrize("kind", ["envelope", "replicas"])
def test_a_set_that_is_shape_only_changes_no_yield(kind):
    found = fitted(BASE, f'[systematics.x]\n{kind} = "weights"\nshape_only = true', FIT)
    bare = fitted(BASE, FIT)
    errors = [fit["yields"]["signal region"]["top"]["prefit_error"] for fit in (found, bare)]
    assert errors[0] == pytest.approx(errors[1], rel=0.01) and found["limit"] > bare["limit"]
