import numpy as np
import pandas as pd
import pytest

from pipeline.core.settings.data import TableData, Validation
from pipeline.data import files
from pipeline.data.dataset import load


def read_rows(path, schema):
    return pd.concat(files.read_rows(path, schema))


@pytest.fixture
def houses():
    """A small table with a column of each kind."""
    rng = np.random.default_rng(0)
    n = 80
    frame = pd.DataFrame(
        {
            "Größe": rng.uniform(900, 9000, n).round(2),
            "tilt": rng.normal(size=n).round(4),
            "city": rng.choice(["New York", "São Paulo", "Zürich"], n),
            "sold": rng.random(n) < 0.5,
            "listed": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "price": rng.normal(50, 10, n).round(2),
        }
    )
    frame.loc[[3, 11, 40], "tilt"] = np.nan
    return frame


@pytest.fixture
def from_frame():
    def build(frame, target="y", validation=None, seed=0, val=None, test=None, **settings):
        given = {"data": frame, "val": val, "test": test}
        frames = {role: rows for role, rows in given.items() if rows is not None}
        return load(TableData(target=target, **settings), validation or Validation(), seed, frames)

    return build


@pytest.fixture
def from_file():
    def build(path, target="price", **settings):
        return load(TableData(path=str(path), target=target, **settings), Validation(), 0)

    return build
