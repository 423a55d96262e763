"""Whole-process time beside the peers, on the same grid, folds and steps.

make bench ARGS='small medium large odd objective app sklearn ridge'
"""

import argparse
import json
import os
import sys
import timeit
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import OCCAM, ROOT, each_core, header, module, row, timed

DEPTHS = [1, 2, 3, 4]


@dataclass(frozen=True)
class Workload:
    rows: int  # a fifth are test rows
    features: int
    widths: list[int]
    lams: int
    batch: int | None
    steps: int

    @property
    def grid(self):
        lams = [float(f"{lam:.3g}") for lam in np.logspace(-3, 1, self.lams)]
        shapes = {"depth": DEPTHS, "width": self.widths}
        return shapes | {"lam": lams, "iterations": [self.steps], "lr": [0.003]}

    @property
    def operations(self):
        """The floating-point operations in the training steps' matrix products."""
        rows = self.batch or self.rows * 0.64
        each = [
            6 * (d - 1) * w * w + (4 * self.features + 6) * w for d in DEPTHS for w in self.widths
        ]
        return sum(each) * rows * self.steps * self.lams * 5

    def frames(self, seed=0):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, (self.rows, self.features))
        y = np.sin(3 * x[:, 0]) + (x * np.roll(x, 1, 1)).sum(1) + 0.3 * rng.normal(size=self.rows)
        frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
        return {"data": frame[self.rows // 5 :], "test": frame[: self.rows // 5]}

    def write(self, folder, device="cpu"):
        """The data, and the peers' job."""
        for name, frame in self.frames().items():
            frame.to_csv(folder / f"{name}.csv", index=False)
        job = {"path": "data.csv", "test_path": "test.csv", "batch": self.batch, "grid": self.grid}
        (folder / "job.json").write_text(json.dumps(job | {"device": device}))

    @property
    def overrides(self):
        return [
            *("data=table", "data.target=y", "model=plain_mlp", "sampler=grid"),
            *("pruner=none", "stopping=none", f"model.batch_size={self.batch or 'full'}"),
            *(f"space.{key}={','.join(map(str, values))}" for key, values in self.grid.items()),
        ]


WORKLOADS = {
    "small": Workload(125, 1, [8, 16, 32, 64], 8, None, 2000),
    "medium": Workload(1000, 8, [16, 32, 64, 128], 4, 128, 2000),
    "large": Workload(20_000, 8, [128, 256], 2, 256, 1000),
    "odd": Workload(3000, 13, [23, 100, 181], 2, 100, 1000),
}


def ceiling(_):
    """One core's operations a second in large float32 matrix products."""
    a = np.ones((1024, 1024), np.float32)
    return 2 * 1024**3 / min(timeit.repeat(lambda: a @ a, number=1, repeat=40))


def compare(name, peer, device, operations_a_second):
    """Where the layers are wide enough for bfloat16, that gets a row too."""
    workload = WORKLOADS[name]
    precisions = (
        ["float32", "mixed"] if max(workload.widths) > 64 and peer == "peer" else ["float32"]
    )
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        workload.write(folder, device)
        files = "data.path=data.csv", "data.test_path=test.csv"
        sweep = [*OCCAM, "sweep", *files, f"device={device}", "--json"]
        timed(
            [*sweep, "data=table", "data.target=y", "trials=1", "space.iterations=1"], folder
        )  # compiles
        runs = [
            timed([*sweep, *workload.overrides, f"model.precision={p}", f"store={p}"], folder)
            for p in precisions
        ]
        theirs = timed([*module(peer), "job.json"], folder)
    for precision, ours in zip(precisions, runs, strict=True):
        row(
            name if precision == "float32" else f"{name}, mixed",
            "Optuna + torch" if peer == "peer" else "scikit-learn",
            f"{theirs.seconds:.1f} s",
            f"{ours.seconds:.1f} s",
            f"**{theirs.seconds / ours.seconds:.1f}×**",
            f"{theirs.result['E_val']:.3f}, {ours.result['best']['E_val']:.3f}",
            f"{workload.operations / ours.seconds / operations_a_second:.0%}",
        )


def objective(workers, trials=200):
    """The floor is the function's own time, spread over the workers."""
    header("Function", "Floor", "Peer, threads", "Peer, processes", "Occam", "Ratio to the faster")
    space = "space.lr=tag(log,interval(1e-4,1))", "space.width=range(8,129)"
    labels = {"function": "computes", "waiting": "waits", "asking": "suggests, and computes"}
    for name, label in labels.items():
        sweep = [*OCCAM, "sweep", f"objective=benchmarks.peer_objective:{name}", "--json"]
        sweep += space if name != "asking" else []
        peer = [*module("peer_objective"), name.replace("asking", "function"), trials, workers]
        seconds = []
        for command in [*sweep, "trials=1"], [*peer, "threads"], [*peer, "processes"]:
            with TemporaryDirectory() as folder:
                seconds.append(timed(command, Path(folder)).seconds)
        with TemporaryDirectory() as folder:
            ours = timed([*sweep, f"trials={trials}", f"workers={workers}"], Path(folder)).seconds
        times = [f"{s:.1f} s" for s in (trials * 0.05 / workers, *seconds[1:], ours)]
        row(f"{label} for 50 ms", *times, f"**{min(seconds[1:]) / ours:.1f}×**")


def hydra_app(trials=200):
    """Medians of three, for the same app and search. Hydra's own sweeper records nothing."""
    header("Launcher", "Hydra's Optuna sweeper", "Occam", "Ratio")
    variables = {"PYTHONPATH": f"{ROOT}{os.pathsep}{sys.prefix}/apart/optuna-sweeper"}
    search = "+lr=tag(log,interval(1e-4,1))", "+width=range(8,129)", "hydra.sweeper.sampler.seed=0"
    for launcher in "basic", "joblib":
        app = [*module("hydra_app"), "-m", *search, f"hydra/launcher={launcher}"]
        seconds = []
        for sweeper in ["optuna", "occam"] * 3:
            with TemporaryDirectory() as folder:
                words = f"hydra/sweeper={sweeper}", f"hydra.sweeper.n_trials={trials}"
                seconds.append(timed([*app, *words], Path(folder), variables, str).seconds)
        seconds = np.median(np.reshape(seconds, (3, 2)), axis=0)
        row(launcher, *(f"{s:.1f} s" for s in seconds), f"**{seconds[0] / seconds[1]:.2f}×**")


def ridge(shape):
    """Seconds for the leave-one-out errors and the weights along 100 values of λ."""
    from sklearn.linear_model import RidgeCV

    from pipeline.learners.ridge import Ridge

    rng, lams = np.random.default_rng(0), np.logspace(-3, 3, 100)
    x = rng.normal(size=shape)
    y = x[:, 0] + rng.normal(size=len(x))

    def ours():
        path = Ridge(np.column_stack([np.ones(len(x)), x]), y, np.r_[0, np.ones(x.shape[1])])
        best = (path.loo_residuals(lams) ** 2).mean(axis=1).argmin()
        return lams[best], path.weights(lams)[best]

    def theirs():
        return RidgeCV(lams).fit(x, y).alpha_

    assert ours()[0] == theirs()
    return [min(timeit.repeat(run, number=1, repeat=5)) for run in (theirs, ours)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*WORKLOADS, "objective", "app"])
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    peak = sum(each_core(ceiling, [0] * os.cpu_count()))
    print(f"Ceiling: {peak / 1e9:.0f} GFLOP/s in float32 matrix products, on all cores")
    header("Workload", "Peer", "Peer's time", "Occam's", "Ratio", "Best E_val", "Share of ceiling")
    for name in args.names:
        if name == "sklearn":
            compare("medium", "peer_sklearn", "cpu", peak)
        elif name in WORKLOADS:
            compare(name, "peer", args.device, peak)
    if "objective" in args.names:
        objective(os.cpu_count())
    if "app" in args.names:
        hydra_app()
    if "ridge" in args.names:
        header("Rows × features", "RidgeCV", "Occam", "Ratio")
        for shape in (100, 20), (5000, 100), (100_000, 50), (200, 2000):
            ((theirs, ours),) = each_core(ridge, [shape])
            times = f"{theirs * 1000:.1f} ms", f"{ours * 1000:.1f} ms"
            row(f"{shape[0]:,} × {shape[1]:,}", *times, f"{theirs / ours:.1f}×")


if __name__ == "__main__":
    main()
