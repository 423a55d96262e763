"""The speed and memory of predicting, beside scikit-learn's HistGradientBoosting.

    python -m benchmarks.predict [--rows 1000000] [--table california] [key=value ...]

Both learn the same table. In memory they are timed by CPU time; `occam predict`
is timed as a whole process, from a CSV file to a CSV file.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import pipeline
from benchmarks.harness import OCCAM, header, row, timed
from benchmarks.sets import problem


def seconds(predict, rows, repeats=1):
    predict(rows[:1])
    start = time.process_time()
    for _ in range(repeats):
        predict(rows)
    return (time.process_time() - start) / repeats


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--table", default="california", help="one with numeric columns")
    args = parser.parse_args()
    given = problem(args.table, 0)
    rows = given.test.drop(columns="y").sample(args.rows, replace=True, random_state=0)
    boosting = HistGradientBoostingRegressor().fit(given.train.drop(columns="y"), given.train.y)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        study = pipeline.sweep(given.train, "y", settings=args.settings, store=folder / "mlruns")
        members = len(study.final["members"])
        header("In memory", "Rows a second", "One row, ms")
        for name, predict in (
            (f"Occam, {members} trials", study.predict),
            ("Boosting", boosting.predict),
        ):
            with threadpool_limits(1):
                row(name, len(rows) / seconds(predict, rows), 1e3 * seconds(predict, rows[:1], 50))
        header("occam predict", "Seconds", "Rows a second", "Peak GB")
        for count, extra in (
            (1, []),
            (args.rows // 4, []),
            (args.rows, []),
            (args.rows, ["--keep", "0", "--interval", "0.9"]),
        ):
            rows[:count].to_csv(folder / "rows.csv", index=False)
            run = timed([*OCCAM, "predict", "rows.csv", "-o", "out.csv", "--json", *extra], folder)
            row(
                " ".join([f"{count:,} rows", *extra]),
                run.seconds,
                count / run.seconds,
                run.gigabytes,
            )


if __name__ == "__main__":
    main()
