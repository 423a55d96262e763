"""Time and memory of each command and call, on the usual input and on much larger ones.

python -m benchmarks.scale [commands] [shapes] [store] [experiments] [million]
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import OCCAM, header, module, row, timed
from pipeline.core.settings.experiments import EXPERIMENTS

TABLE = "data=table", "data.path=table.csv", "data.target=y"
AFTER = {
    "sweep again": None,
    "select": ["select"],
    "report": ["report"],
    "export": ["export", "-o", "trials.csv"],
    "predict": ["predict", "new.csv", "-o", "out.csv"],
    "reproduce --trial": ["reproduce", "--trial", "0"],
}
CALLS = "load", "answer", "trials", "predict", "module"


def occam(folder, *words):
    return timed([*OCCAM, *words, "--json"], folder)


def write_table(folder, rows, columns, classes=0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.5 * rng.normal(size=rows)
    y = np.char.add("c", pd.qcut(y, classes, labels=False).astype(str)) if classes else y
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y).round(5)
    frame.to_csv(folder / "table.csv", index=False)
    frame[:10].to_csv(folder / "new.csv", index=False)


def calls():
    """In one process, after the imports."""
    import time

    import torch  # noqa: F401

    import pipeline.api

    rows, seconds, study = pd.read_csv("new.csv"), {}, None
    for name in CALLS:
        began = time.perf_counter()
        if name == "load":
            study = pipeline.load()
        elif callable(found := getattr(study, name)):
            found(*[rows][: name == "predict"])
        seconds[name] = time.perf_counter() - began
    print(json.dumps(seconds))


def each_command(folder, label, *words):
    (own := folder / label).mkdir()
    for file in folder.glob("*.csv"):
        file.replace(own / file.name)
    swept = occam(own, "sweep", *words)
    after = [occam(own, *(command or ["sweep", *words])).seconds for command in AFTER.values()]
    called = timed([*module("scale"), "calls"], own).result
    cells = [f"{seconds:.2f}" for seconds in (*after, *called.values())]
    row(label, f"{swept.seconds:.1f} ({swept.gigabytes:.1f} GB)", *cells)


def commands(folder):
    header("Seconds", "`sweep`", *(f"`{c}`" for c in AFTER), *(f"API `{call}`" for call in CALLS))
    for label, words in ("Default", []), ("2,000 trials", ["trials=2000"]):
        pd.DataFrame({"x": np.linspace(-1, 1, 10)}).to_csv(folder / "new.csv", index=False)
        each_command(folder, label, *words)


def shapes(folder):
    for shape in (2000, 12, 0), (30_000, 12, 0), (2000, 200, 0), (2000, 12, 3), (2000, 12, 40):
        write_table(folder, *shape)
        label = f"{shape[0]:,} × {shape[1]}" + (f", {shape[2]} classes" if shape[2] else "")
        each_command(folder, label, *TABLE)


def store(folder):
    header("Studies in the store", "`sweep -m`", "`studies`", "`select`", "`compare`")
    for count in 10, 100:
        words = "model=legendre", "trials=8", f"store={count}"
        seconds = [occam(folder, "sweep", "-m", f"seed=range({count})", *words).seconds]
        seconds += [occam(folder, c, words[-1]).seconds for c in ("studies", "select", "compare")]
        row(count, *(f"{s:.2f} s" for s in seconds))


def experiments(folder):
    header("Experiment", "Time", "Peak memory")
    for name in EXPERIMENTS:
        run = occam(folder, "experiment", name)
        row(f"`{name}`", f"{run.seconds:.1f} s", f"{run.gigabytes:.2f} GB")


def million(folder):
    header("1,000,000 × 50 CSV", "Time", "Peak memory")
    write_table(folder, 1_000_000, 50)
    swept = occam(folder, "sweep", *TABLE, "timeout=60")
    predicted = occam(folder, "predict", "table.csv", "-o", "out.csv")
    for label, run in ("`sweep timeout=60`", swept), ("`predict`", predicted):
        row(label, f"{run.seconds:.1f} s", f"{run.gigabytes:.2f} GB")
    print(f"\n{swept.result['trials']} trials; E_out {swept.result['final']['E_out']:.4f}; σ² 0.25")


def main():
    parts = {part.__name__: part for part in (commands, shapes, store, experiments, million)}
    for name in sys.argv[1:] or parts:
        with TemporaryDirectory() as folder:
            occam(Path(folder), "sweep", "trials=1", "store=compiled")
            parts[name](Path(folder))


if __name__ == "__main__":
    calls() if sys.argv[1:] == ["calls"] else main()
