"""Once released, a public name stays."""

import pytest

import sigsift

PUBLIC = [
    "AutoClassifier",
    "CNNTomekSampler",
    "CVBaggingClassifier",
    "CVBaggingRegressor",
    "CategoryRouter",
    "DivergenceError",
    "FederationClassifier",
    "FederationRegressor",
    "InputError",
    "MelisFeatures",
    "Metrics",
    "NetworkClassifier",
    "NetworkRegressor",
    "ObjectFeatures",
    "Overview",
    "PairNetworkClassifier",
    "RWOSampler",
    "ResampledClassifier",
    "Reweighter",
    "Run",
    "SigsiftError",
    "TreesClassifier",
    "TreesRegressor",
    "UMAPRouter",
    "WeightedScaler",
    "WorkspaceFit",
    "ams",
    "ams_curve",
    "check",
    "fit",
    "load",
    "read",
    "train",
]


def test_the_public_names_are_pinned():
    assert sorted(sigsift.__all__) == sorted(PUBLIC)


@pytest.mark.parametrize("name", sigsift.__all__)
def test_each_public_name_imports_and_is_documented(name):
    assert getattr(sigsift, name).__name__ == name
    assert getattr(sigsift, name).__doc__


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="limit"):
        _ = sigsift.limit
