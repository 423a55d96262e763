"""Which rows are tested, validated and trained on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pipeline.core.settings.data import Validation
from pipeline.core.split import MAX_BLOCKS
from pipeline.errors import InputError
from pipeline.model import Array

HOLDOUT_ABOVE = 50_000
MAX_LOO_FOLDS = 256


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Random numbers for one purpose, which no other purpose shifts."""
    return np.random.default_rng([seed, *purpose.encode()])


@dataclass(frozen=True)
class Units:
    """Rows of one unit (copies, one group, one instant) stay on one side of every split."""

    of_row: Array  # [rows] integers from 0 without gaps, rising with time if `ordered`
    strata: Array | None = None  # [rows] classes whose shares every part keeps
    ordered: bool = False

    @property
    def count(self) -> int:
        return int(self.of_row.max()) + 1

    def take(self, rows: Array) -> Units:
        strata = None if self.strata is None else self.strata[rows]
        return Units(np.unique(self.of_row[rows], return_inverse=True)[1], strata, self.ordered)

    def held_out(self, share: float, rng: np.random.Generator) -> Array:
        """A mask of about `share` of the rows: the latest, or else whole units at random."""
        if self.ordered:
            first = np.sort(self.of_row)[int(len(self.of_row) * (1 - share) - 1e-9 + 0.5) - 1] + 1
            return self.of_row >= np.clip(first, 1, self.count - 1)
        order, strata = self._shuffled(rng)
        # A class with a single unit stays where it can be learnt.
        shared = np.bincount(strata)[strata] > 1
        order = order[shared] if shared.any() else order
        wanted = int(np.clip(round(share * len(order)), 1, max(len(order) - 1, 1)))
        spread = ((np.arange(wanted) + 0.5) * len(order) / wanted).astype(int)
        return np.isin(self.of_row, order[spread])

    def dealt(self, parts: int, rng: np.random.Generator) -> Array:
        """Each row's part: consecutive spans of time, or else shuffled units in turn."""
        if self.ordered:
            return self.of_row * parts // self.count
        return np.argsort(self._shuffled(rng)[0])[self.of_row] % parts

    def blocks(self, scored: Array | None = None) -> tuple[Array, int]:
        """Each row's block, and the number of blocks, each of which holds `scored` rows."""
        used = np.zeros(self.count, bool)
        used[self.of_row if scored is None else self.of_row[scored]] = True
        rank, units = np.maximum(np.cumsum(used) - 1, 0)[self.of_row], int(used.sum())
        if not self.ordered:
            return rank % MAX_BLOCKS, min(units, MAX_BLOCKS)
        # √n blocks of √n neighbours, so that both their number and their length grow with n.
        count = min(units, max(round(units**0.5), 10), MAX_BLOCKS)
        return rank * count // units, count

    def _shuffled(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """The units at random within each stratum, and their strata in that order."""
        strata = np.zeros(self.count, np.intp)
        if self.strata is not None:
            # A unit of mixed classes counts as its rarest.
            rarity = np.argsort(np.argsort(-np.bincount(self.strata), kind="stable"))
            np.maximum.at(strata, self.of_row, rarity[self.strata])
        order = rng.permutation(self.count)
        order = order[np.argsort(strata[order], kind="stable")]
        return order, strata[order]


def resolve(validation: Validation, units: Units, own_val: bool) -> str:
    """The kind of validation that these rows get. Refuses rows that cannot fill every fold."""
    if own_val and (validation.kind in ("kfold", "loo") or validation.repeats > 1):
        fix = "Use validation=holdout with validation.repeats=1, or leave it out."
        raise InputError(f"data.val_path is one fixed holdout, with no folds or repeats. {fix}")
    usual = "holdout" if own_val or len(units.of_row) > HOLDOUT_ABOVE else "kfold"
    kind = usual if validation.kind == "auto" else validation.kind
    needed = validation.folds + units.ordered if kind == "kfold" else 2
    if units.count < needed:
        what = "groups" if validation.group else "times" if units.ordered else "distinct rows"
        fix = "Lower validation.folds or add rows." if kind == "kfold" else "Add rows."
        rule = f"validation={kind} needs at least {needed} {what} besides the test rows"
        raise InputError(f"Too few rows: {rule}, and there are {units.count}. {fix}")
    return kind


def partitions(
    units: Units, kind: str, validation: Validation, seed: int
) -> list[tuple[Array, Array]]:
    """Masks of D_t and D_v for every fold of every repeat."""
    rows, rng = len(units.of_row), stream(seed, "folds")
    if kind == "loo":
        if rows > MAX_LOO_FOLDS:
            limit = f"validation=loo trains one model a row, up to {MAX_LOO_FOLDS}"
            raise InputError(f"{limit}, and there are {rows:,} rows. Use validation=kfold.")
        held = list(np.eye(rows, dtype=bool))
    elif kind == "holdout":
        held = [units.held_out(validation.share, rng) for _ in range(validation.repeats)]
    elif units.ordered:
        span = units.dealt(validation.folds + 1, rng)
        return [(span <= fold, span == fold + 1) for fold in range(validation.folds)]
    else:
        deals = [units.dealt(validation.folds, rng) for _ in range(validation.repeats)]
        held = [part == fold for part in deals for fold in range(validation.folds)]
    return [(~val, val) for val in held]
