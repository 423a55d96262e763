"""Test error and whole-process time at default settings, beside three peers on the same splits.

    make bench-accuracy [ARGS='concrete yacht --splits 5 --keep results.json']

`equal` is a short sweep, for the time that it takes to match the Optuna + torch loop's error.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import OCCAM, header, module, row, timed
from benchmarks.sets import HELD_OUT, TUNED_ON, numeric, problem

NAMES = {
    "occam": "Occam",
    "realmlp": "RealMLP-TD",
    "loop": "Optuna + torch",
    "boosting": "Boosting",
    "equal": "Occam, 2 trials",
}


def measure(method, name, split, folder):
    given = problem(name, split)
    if method in ("occam", "equal"):
        given.train.to_csv(folder / "data.csv", index=False)
        given.test.to_csv(folder / "test.csv", index=False)
        files = "data.path=data.csv", "data.test_path=test.csv", "data.target=y"
        short = ["trials=2", "lam_path=false"] if method == "equal" else []
        run = timed(
            [*OCCAM, "sweep", "data=table", *files, f"seed={split}", *short, "--json"], folder
        )
        # The peers are scored on all test rows, also those that copy training rows.
        timed([*OCCAM, "predict", "test.csv", "-o", "out.csv", "--json"], folder)
        wrong = np.mean(pd.read_csv(folder / "out.csv").prediction != given.test.y)
        copies = run.result["test_copies"]
        return {
            "E_out": copies["E_out_all_rows"] if copies else run.result["final"]["E_out"],
            "wrong": wrong if given.classes else None,
            "seconds": run.seconds,
        }
    if method == "loop":
        y = pd.concat([given.train.y, given.test.y], ignore_index=True)
        y = pd.Series(pd.factorize(y)[0]) if given.classes else y
        for file, x in zip(("data.csv", "test.csv"), numeric(given), strict=True):
            x.assign(y=y).to_csv(folder / file, index=False)
        job = {"path": "data.csv", "test_path": "test.csv", "seed": split, "trials": 50}
        job |= {"batch": 128, "iterations": 3000 if len(y) < 5000 else 10_000}
        (folder / "job.json").write_text(json.dumps(job | {"classes": given.classes * y.nunique()}))
        run = timed([*module("peer"), "job.json"], folder)
    else:
        run = timed([*module("peer_tables"), method, name, split], folder)
    return run.result | {"seconds": run.seconds}


def report(results, sets, methods):
    """Errors are RMSE or log loss. Ratios are geometric means of Occam's over the method's."""
    frame = pd.DataFrame(results)
    classes = frame.set.map({name: problem(name, 0).classes for name in sets}).astype(bool)
    frame["error"] = frame.E_out.where(classes, np.sqrt(frame.E_out))
    frame["wrong"] = frame.wrong.where(classes) if "wrong" in frame else np.nan
    means = frame.groupby(["method", "set"])[["error", "wrong", "seconds"]].mean()
    header("Set", *(NAMES[method] for method in methods))
    for name in sets:
        cells = []
        for error, wrong, seconds in (means.loc[method, name] for method in methods):
            rate = "" if np.isnan(wrong) else f" ({wrong:.1%})"
            cells.append(f"{error:{',.0f' if error > 999 else '#.3g'}}{rate}, {seconds:.0f} s")
        row(name + " †" * (name in TUNED_ON), *cells)
    rated = [name for name in sets if name != "penguins"]  # a ratio of near zeros means nothing
    labelled = [name for name in rated if not np.isnan(means.wrong[methods[0], name])]
    for label, column, group in [
        ("RMSE", "error", [name for name in rated if name not in labelled]),
        ("log loss", "error", labelled),
        ("error rate", "wrong", labelled),
        ("RMSE or log loss, all", "error", rated),
        ("RMSE or log loss, held out", "error", [name for name in rated if name in HELD_OUT]),
        ("time", "seconds", sets),
    ]:
        ratios = [(means[column][methods[0]] / means[column][m])[group] for m in methods]
        row(f"**Ratio: {label}**", *(f"{np.exp(np.log(ratio).mean()):.2f}" for ratio in ratios))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*TUNED_ON, *HELD_OUT])
    parser.add_argument("--methods", nargs="+", default=list(NAMES), choices=NAMES)
    parser.add_argument("--splits", type=int, default=2, help="california always has one")
    parser.add_argument("--keep", type=Path, help="a file of results to carry on from")
    args = parser.parse_args()
    results = json.loads(args.keep.read_text()) if args.keep and args.keep.exists() else []
    for split in range(args.splits):
        for name in (name for name in args.sets if not (split and name == "california")):
            for method in args.methods:
                key = {"method": method, "set": name, "split": split}
                if not any(key.items() <= result.items() for result in results):
                    with TemporaryDirectory() as folder:
                        results.append(key | measure(method, name, split, Path(folder)))
                    if args.keep:
                        args.keep.write_text(json.dumps(results))
    report([result for result in results if result["set"] in args.sets], args.sets, args.methods)


if __name__ == "__main__":
    main()
