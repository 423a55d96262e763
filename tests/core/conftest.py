import numpy as np
import pytest

from pipeline.split import Fold, Rows, Split


@pytest.fixture
def make_split():
    """Random data in folds of unequal size, built without the data layer."""

    def make(rows=23, features=3, classes=0, folds=3, dtype=float):
        rng = np.random.default_rng(1)
        x = rng.normal(size=(rows + 11, features)).astype(dtype)
        signal = np.sin(2 * x[:, 0]) + 0.5 * rng.normal(size=len(x))
        y = np.floor(signal * 2) % classes if classes else signal.astype(float)
        part = np.arange(rows) % folds

        def take(mask):
            return Rows(x[:rows][mask], y[:rows][mask])

        test = Rows(x[rows:], y[rows:])
        return Split(
            folds=tuple(
                Fold(take(part != f), take(part == f), test, np.flatnonzero(part == f) % 256)
                for f in range(folds)
            ),
            whole=None,
            task="multiclass" if classes else "regression",
            classes=classes,
            numeric=features - 1,
            blocks=min(rows, 256),
            test_block=np.arange(len(test)),
        )

    return make
