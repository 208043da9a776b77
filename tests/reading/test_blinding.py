"""No way round the blind signal region."""

import shutil

import numpy as np
import pytest
from events_in_files import describe, toy, train, write

from sigsift import InputError

TOP = 'id = "event"\nselect = "a > 0"'
DATA = '[samples.data]\nrole = "data"\nfiles = "bkg_data.root"\n'
OWN = 'files = "bkg.root"'
COLLISIONS = toy(900, 0, 7, 5000, same_sign=np.arange(900) % 3 == 0)
FAKES = '[samples.fakes]\nrole = "background"\nfiles = "bkg_data.root"\nselect = "same_sign"\n'


@pytest.fixture(autouse=True)
def files(here):
    no = {"same_sign": np.zeros(600, bool)}
    write(sig=toy(600, 1, **no), bkg=toy(600, 0, **no), bkg_data=COLLISIONS)


@pytest.mark.parametrize("region", ["b < -1) || (b > 1", "1) || (1", "(b < 0"])
def test_a_region_is_an_expression_by_itself(region):
    describe(TOP, background=OWN, more=f'{DATA}[regions]\nside = "{region}"')
    with pytest.raises(InputError, match="valid expression"):
        train()


@pytest.mark.parametrize(
    "background", ['files = "bkg*.root"', 'files = "copy.root"\nselect = "b > 0"']
)
def test_a_background_cannot_take_blind_collisions(background):
    shutil.copy("bkg_data.root", "copy.root")
    describe(TOP, background=background, more=DATA)
    with pytest.raises(InputError, match="collision data.*'b' would take events of the blind"):
        train()


def test_validation_events_cannot_either():
    describe(TOP, background=OWN, more=DATA)
    other = describe(TOP, background='files = "bkg_data.root"', name="other.toml")
    with pytest.raises(InputError, match="blind"):
        train(validation=other)


def test_a_background_may_take_other_collisions_and_no_variation_reaches_the_blind_ones():
    flip = '[systematics.flip]\nsamples = "fakes"\nup = { columns = { same_sign = "!same_sign" } }'
    describe(TOP, background=OWN, more=f'{DATA}select = "!same_sign"\n{FAKES}{flip}')
    metrics = train().metrics
    assert metrics.samples["fakes"]["events"] == np.sum(
        COLLISIONS["same_sign"] & (COLLISIONS["a"] > 0)
    )
    left = metrics.systematics["flip"]["up"]["background"]
    assert left == pytest.approx(metrics.samples["b"]["selected_yield"])


def test_an_infinite_value_in_a_blind_event_goes_unmentioned():
    describe(TOP, background=OWN, more=f'{DATA}[regions]\nside = "b < 5"')
    plain = train("plain").metrics
    write(bkg_data=COLLISIONS | {"b": np.where(COLLISIONS["a"] > 0, np.inf, COLLISIONS["b"])})
    assert train().metrics == plain
