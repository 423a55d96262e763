"""The errors of a stack's trials, at checkpoints and at their stopping points."""

import time
from dataclasses import dataclass, field

import numpy as np

from pipeline.core import losses
from pipeline.core.architecture import Architecture
from pipeline.core.backend import Backend
from pipeline.core.batches import TargetScale
from pipeline.core.forward import Forward
from pipeline.core.stopping import Watch
from pipeline.split import Array, Rows, Split

CURVE_ROWS = 512  # the curves of E_in and E_out use an even sample of at most this many rows
DIVERGED = 1e9  # times the loss of predicting zero


@dataclass
class History:
    """What is known of one trial while it trains."""

    watch: Watch
    weights: Array  # [folds, weights] at the checkpoint to restore
    E_val_se: float = 0.0
    E_in: list[float] = field(default_factory=list)
    E_out: list[float] = field(default_factory=list)
    block_losses: list[Array] = field(default_factory=list)


class Judge:
    def __init__(
        self, split: Split, net: Architecture, backend: Backend, target: TargetScale
    ) -> None:
        self._split, self._target = split, target
        self._forward = Forward(net, backend)
        self._train, self._val, self._test = (
            [Rows(net.expand(rows.x), rows.y) for rows in part]
            for part in zip(*[(f.train, f.val, f.test) for f in split.folds], strict=True)
        )
        self._train_sample = [_sample(rows) for rows in self._train]
        exact = split.test_weight is not None
        self._test_sample = [rows if exact else _sample(rows) for rows in self._test]
        self._limit = DIVERGED * (1 + float(np.mean(self._train[0].y ** 2)))
        self.final_seconds = 0.0  # about what `metrics` will take, going by the last checkpoint

    def _outputs(self, weights: Array, rows: list[Rows]) -> Array:
        """[trials, folds, outputs, rows] in the target's unit, from [trials, folds, weights]."""
        flat = weights.reshape(-1, weights.shape[-1])
        outputs = self._forward(flat, [fold.x for fold in rows] * len(weights))
        outputs = outputs.reshape(*weights.shape[:2], *outputs.shape[1:])
        return outputs * self._target.scale[:, None, None] + self._target.shift[:, None, None]

    def _losses(self, weights: Array, rows: list[Rows]) -> list[Array]:
        """Each fold's [trials, rows]."""
        outputs = self._outputs(weights, rows)
        return [losses.row_losses(outputs[:, f, :, : len(r)], r.y) for f, r in enumerate(rows)]

    def checkpoint(self, histories: list[History], weights: Array) -> None:
        """Measure trials whose [trials, folds, weights] have reached their next checkpoint."""
        split, start = self._split, time.perf_counter()
        train, val = self._losses(weights, self._train_sample), self._losses(weights, self._val)
        test = np.stack(self._losses(weights, self._test_sample), axis=1)
        E_in = np.stack([fold.mean(axis=1) for fold in train], axis=1).mean(axis=1)
        blocks = [fold.val_block for fold in split.folds]
        for i, history in enumerate(histories):
            own = [fold[i] for fold in val]
            E_val, se = losses.validation_error(own)
            if not (E_in[i] < self._limit and np.isfinite(E_val + se)):
                history.watch.status = "diverged"
                continue
            if history.watch.see(E_val):
                history.weights, history.E_val_se = weights[i].copy(), se
            history.E_in.append(float(E_in[i]))
            history.E_out.append(losses.out_of_sample(test[i], split))
            history.block_losses.append(losses.block_sums(own, blocks, split.blocks))
        seen = len(self._train_sample[0]) + len(self._val[0]) + len(self._test_sample[0])
        share = (len(self._train[0]) + len(self._test[0])) / seen
        self.final_seconds = (time.perf_counter() - start) * share / len(histories)

    def metrics(self, weights: Array) -> dict[str, float]:
        """One trial's errors other than E_val, on all rows, from its [folds, weights]."""
        E_in = np.mean([fold.mean() for fold in self._losses(weights[None], self._train)])
        test = self._outputs(weights[None], self._test)[0]
        metrics = {"E_in": float(E_in)}
        metrics |= losses.test_metrics(test, losses.ensemble(test), self._split)
        if self._split.classes:
            outputs = zip(self._outputs(weights[None], self._val)[0], self._val, strict=True)
            pooled = np.concatenate([logits[:, : len(rows)] for logits, rows in outputs], axis=1)
            y = np.concatenate([rows.y for rows in self._val])
            metrics |= losses.class_metrics(pooled, y, "val")
        return metrics


def _sample(rows: Rows) -> Rows:
    if len(rows) <= CURVE_ROWS:
        return rows
    picked = np.linspace(0, len(rows) - 1, CURVE_ROWS).astype(np.intp)
    return Rows(rows.x[picked], rows.y[picked])
