import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from sigsift.higgsml.toys import simulate

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real public data, which is not part of the project."""
    folder = Path(os.environ.get("SIGSIFT_TEST_DATA", "nowhere"))
    if not folder.is_dir():
        pytest.skip("SIGSIFT_TEST_DATA doesn't name the folder of real data")
    return folder


@pytest.fixture(scope="session")
def real_events(real_data):
    return real_data / "higgsml" / "events.csv.gz"


@pytest.fixture(scope="session")
def toy_frame():
    """3,000 toy events in the open data's layout. Copy it before changing it."""
    return pd.DataFrame(next(simulate(3000, seed=1, sets=True)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
