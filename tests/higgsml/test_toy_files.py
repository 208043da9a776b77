"""`simulate` writes over toys, and over nothing else."""

from pathlib import Path

import pandas as pd
import pytest

from sigsift import InputError
from sigsift.cli.data import simulate

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("name", ["toys.csv", "toys.csv.gz", "toys.parquet"])
def test_toys_and_an_empty_file_are_replaced(name):
    (path := Path(name)).touch()
    simulate(path, events=50)
    simulate(path, events=70, seed=3)
    assert len(pd.read_parquet(path) if "parquet" in name else pd.read_csv(path)) == 70


@pytest.mark.parametrize(
    "content",
    [
        lambda toys: toys.assign(EventId=range(len(toys))).to_csv(),
        lambda toys: toys.assign(EventId=[*toys.EventId[1:], 100_000]).to_csv(),
        lambda toys: toys.drop(columns="EventId").to_csv(),
        lambda toys: toys[["EventId", "Weight"]].to_csv(),
        lambda toys: toys.assign(EventId="first").to_csv(),
        lambda toys: "\0 my notes",
    ],
    ids=["real", "partly real", "no ids", "results", "text ids", "no table"],
)
def test_any_other_file_is_kept(content, toy_frame):
    (path := Path("events.csv")).write_text(before := content(toy_frame[:50]))
    with pytest.raises(InputError, match="events.csv .*would be lost"):
        simulate(path, events=50)
    assert path.read_text() == before
