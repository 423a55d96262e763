"""Test MAE under loss=absolute beside scikit-learn's boosting with the same loss, on the same rows.

python -m benchmarks.absolute [SEEDS] [overrides]
"""

import sys
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

import pipeline
from benchmarks.harness import header, row
from benchmarks.suite import split


def measure(seed, overrides):
    train, test = split("r_insurance", seed)
    kinds = dict.fromkeys(train.select_dtypes(exclude="number"), "category")
    x, new = (part.drop(columns="y").astype(kinds) for part in (train, test))
    theirs = HistGradientBoostingRegressor(loss="absolute_error", random_state=seed).fit(x, train.y)
    with TemporaryDirectory() as store:
        settings = ["loss=absolute", "metric=mae", f"seed={seed}", *overrides]
        study = pipeline.sweep(train, "y", test=test, settings=settings, store=store)
        ours = study.predict(new).prediction
    return [np.abs(predicted - test.y).mean() for predicted in (theirs.predict(new), ours)]


def main():
    header("Seed", "Boosting", "Occam")
    errors = []
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 5):
        errors.append(measure(seed, sys.argv[2:]))
        row(seed, *(f"{error:,.0f}" for error in errors[-1]))
    row("Mean", *(f"{error:,.0f}" for error in np.mean(errors, axis=0)))


if __name__ == "__main__":
    main()
