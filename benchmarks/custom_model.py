"""CPU time of one five-fold trial of a user's own module: Occam beside a plain torch loop.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python -m benchmarks.custom_model

Both take the same steps on the same folds with the same penalty, measure E_val at the same
checkpoints and keep the best weights. The loop uses fused Adam. Occam also measures E_in and E_out.
"""

import copy
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from pipeline.config.compose import compose
from pipeline.core.trial import Trial
from pipeline.learners.learner import Stack, fit_stack
from pipeline.learners.training.stopping import checkpoints
from pipeline.reports.text import table
from pipeline.study.plan import Plan, make_plan

STEPS, LAM, LR, REPEATS = 600, 0.1, 0.003, 3


def mlp(inputs: int, outputs: int, width: int, normed: bool = False) -> nn.Module:
    layers: list[nn.Module] = []
    for fan_in in inputs, width:
        extra = [nn.BatchNorm1d(width), nn.Dropout(0.1)] if normed else []
        layers += [nn.Linear(fan_in, width), *extra, nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(width, outputs))


class Recurrent(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(1, 16, batch_first=True), nn.Linear(16, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(x[:, :, None])[0][:, -1])


CASES: dict[str, tuple[Callable[..., nn.Module], int, int | str]] = {  # build, rows, batch
    "2 × 32": (partial(mlp, width=32), 100, "full"),
    "2 × 32, batch norm and dropout": (partial(mlp, width=32, normed=True), 100, "full"),
    "2 × 128": (partial(mlp, width=128), 2000, 128),
    "2 × 128, batch norm and dropout": (partial(mlp, width=128, normed=True), 2000, 128),
    "LSTM of 16": (Recurrent, 2000, 128),
}


def plain_loop(plan: Plan, build: Callable[..., nn.Module], batch: int | str) -> float:
    due, curves = set(checkpoints(STEPS, plan.settings.stopping.checkpoints)), []
    for fold in plan.split.folds:
        x, y, x_val, y_val = (
            torch.tensor(values, dtype=torch.float32)
            for values in (fold.train.x, fold.train.y, fold.val.x, fold.val.y)
        )
        module, curve, kept = build(x.shape[1], 1), [], []
        optimizer = torch.optim.Adam(
            module.parameters(), LR, weight_decay=2 * LAM / len(x), fused=True
        )
        order = torch.cat([torch.randperm(len(x)) for _ in range(STEPS * 128 // len(x) + 1)])
        for step in range(STEPS):
            rows = slice(None) if isinstance(batch, str) else order[step * batch :][:batch]
            optimizer.zero_grad()
            nn.functional.mse_loss(module(x[rows])[:, 0], y[rows]).backward()
            optimizer.step()
            if step + 1 in due:
                with torch.no_grad():
                    curve.append(float(nn.functional.mse_loss(module.eval()(x_val)[:, 0], y_val)))
                kept.append(copy.deepcopy(module.train().state_dict()))
        curves.append(curve)
    return float(np.mean(curves, axis=0).min())


def occam(plan: Plan) -> float:
    trial = Trial(0, {"lam": LAM, "lr": LR, "iterations": STEPS})
    return fit_stack(Stack(plan.learner, (trial,)), plan.split)[0].score.E_val


def timed(run: Callable[[], float]) -> tuple[float, float]:
    """The least CPU time of a few runs, and the E_val reached."""
    seconds = []
    for _ in range(REPEATS):
        start, E_val = time.process_time(), run()
        seconds.append(time.process_time() - start)
    return min(seconds), E_val


def main() -> None:
    torch.set_num_threads(1)
    rows: list[list[Any]] = [["module", "loop s", "Occam s", "ratio", "loop E_val", "Occam E_val"]]
    for name, (build, n, batch) in CASES.items():
        values = {
            "data": lambda x: np.sin(3 * x[:, -1]) + x[:, -2] * x[:, -3],
            "data.inputs": 8,
            "data.n": n,
            "model": build,
            "model.batch_size": batch,
            "model.schedule": "constant",
            "stopping.patience": STEPS,
        }
        plan = make_plan(compose(values=values))
        theirs, ours = timed(partial(plain_loop, plan, build, batch)), timed(partial(occam, plan))
        rows.append([name, theirs[0], ours[0], f"{theirs[0] / ours[0]:.2f}×", theirs[1], ours[1]])
    print(table(rows))


if __name__ == "__main__":
    main()
