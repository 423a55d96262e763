"""The rows that each member trains on."""

from dataclasses import dataclass

import numpy as np

from pipeline.core.architecture import Architecture
from pipeline.core.backend import Backend
from pipeline.split import Array, Split


@dataclass(frozen=True)
class TargetScale:
    """Each fold trains on (y − shift) / scale."""

    shift: Array  # [folds]
    scale: Array

    @classmethod
    def fit(cls, split: Split, standardise: bool) -> "TargetScale":
        if split.classes or not standardise:
            return cls(np.zeros(len(split.folds)), np.ones(len(split.folds)))
        targets = [fold.train.y for fold in split.folds]
        return cls(np.array([y.mean() for y in targets]), np.array([y.std() or 1 for y in targets]))


class Shuffle:
    """One member's endless stream of row numbers: one permutation after another."""

    def __init__(self, rows: int, rng: np.random.Generator) -> None:
        self._rows, self._rng = rows, rng
        self._ahead: Array = np.zeros(0, np.intp)

    def draw(self, count: int) -> Array:
        epochs = -((len(self._ahead) - count) // self._rows)
        if epochs > 0:
            fresh = [self._rng.permutation(self._rows) for _ in range(epochs)]
            self._ahead = np.concatenate([self._ahead, *fresh])
        drawn, self._ahead = self._ahead[:count], self._ahead[count:]
        return drawn


class Batches:
    """Each fold's training rows on the backend, with targets as [rows, outputs]."""

    def __init__(
        self,
        split: Split,
        net: Architecture,
        backend: Backend,
        target: TargetScale,
        batch_size: int | str,
    ) -> None:
        self.counts = np.array([len(fold.train) for fold in split.folds])
        self.full = isinstance(batch_size, str) or batch_size >= self.counts.max()
        self.rows = int(self.counts.max() if self.full else batch_size)
        self.x = [backend.array(net.expand(fold.train.x)) for fold in split.folds]
        self.y = [
            backend.array(
                np.eye(split.classes, dtype=np.float32)[fold.train.y.astype(np.intp)]
                if split.classes
                else (fold.train.y[:, None] - shift) / scale
            )
            for fold, shift, scale in zip(split.folds, target.shift, target.scale, strict=True)
        ]

    def row_weights(self, folds: Array) -> Array:
        """[members, 1, rows] that average over a batch. A shorter fold is padded with zeros."""
        counts = self.counts[folds] if self.full else np.full(len(folds), self.rows)
        return ((np.arange(self.rows) < counts[:, None]) / counts[:, None])[:, None]
