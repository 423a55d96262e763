"""The split, encoded data that models are fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pipeline.core.settings.loss import Loss, Metric, Metrics
from pipeline.model import Array
from pipeline.model.links import Factors
from pipeline.model.schema import Label

MAX_BLOCKS = 256
METRIC_BLOCKS = 20


@dataclass(frozen=True)
class Rows:
    """Inputs with their targets."""

    x: Array  # [rows, features], finite
    y: Array  # [rows], float64: the target in its own unit, or a class's index
    weight: Array | None = None  # [rows], about 1 on average; None where all rows count alike

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> "Rows":
        return Rows(self.x[rows], self.y[rows], None if self.weight is None else self.weight[rows])


@dataclass(frozen=True)
class Fold:
    """One member's view of the data, encoded by statistics of `train` alone."""

    train: Rows
    val: Rows
    test: Rows
    val_block: Array  # [len(val)] integers in [0, Split.blocks)


@dataclass(frozen=True)
class Sizes:
    """What a model must know of the data to be built."""

    features: int
    numeric: int  # the first `numeric` features are continuous; the rest are 0/1 indicators
    classes: int  # 0 for regression

    @property
    def outputs(self) -> int:
        """One value for regression, or a logit for each class."""
        return self.classes or 1


@dataclass(frozen=True)
class Split:
    """Every fold of a study. All folds have the same features and the same test rows.

    Error estimates resample blocks of rows, of which there are at most MAX_BLOCKS. Rows that are
    not independent (duplicates, one group, neighbours in time) share a block, and a row keeps its
    block in every repeat.
    """

    folds: tuple[Fold, ...]  # empty when a closed form does leave-one-out on `whole`
    whole: Fold | None  # for refits: trains on D_t ∪ D_v, and `val` is `train`
    classes: int
    numeric: int
    blocks: int
    test_block: Array  # [test rows] integers from 0: rows that are not independent share one
    test_weight: Array | None = None  # quadrature weights that sum to 1, where E_out is exact
    noise_variance: float = 0.0  # added to E_out when the test targets are noiseless
    balanced: bool = False  # whether row weights only even out the classes, and so skip metrics
    loss: Loss = Loss()  # noqa: RUF009 (frozen)
    metric: Metrics = Metric()  # noqa: RUF009
    directions: tuple[str, ...] = ("minimize",)  # of what the user's metric or objective returns
    never_negative: bool = False  # no target is negative, so predictions stop at 0
    labels: tuple[Label, ...] = ()  # of the classes
    positive: int = 1  # the one of two classes that F1 is of
    factors: Factors = None  # that decisions are made by, until the delivered model has its own
    of_format_2: bool = False  # whether trials must be scored as that format's were

    @property
    def maximize(self) -> bool:
        return self.directions[0] == "maximize"

    @property
    def every_row(self) -> Fold:
        """`whole`, for callers that know that the split has one."""
        assert self.whole is not None
        return self.whole

    @property
    def scored(self) -> tuple[Fold, ...]:
        """What validation runs on: the folds or, under closed-form leave-one-out, `whole`."""
        return self.folds or (self.every_row,)

    @property
    def largest(self) -> Fold:
        return self.whole or max(self.folds, key=lambda fold: len(fold.train))

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.scored[0].train.x.shape[1], self.numeric, self.classes)

    def transformed(self, change: Callable[[Array], Array]) -> "Split":
        """A copy with `change` applied to every fold's inputs."""
        folds = []
        for fold in self.folds:
            train, val, test = (
                replace(r, x=change(r.x)) for r in (fold.train, fold.val, fold.test)
            )
            folds.append(Fold(train, val, test, fold.val_block))
        return replace(self, folds=tuple(folds))

    def block_rows(self) -> Array:
        """How many validation rows each block has, over all folds."""
        blocks = [fold.val_block for fold in self.scored]
        return np.bincount(np.concatenate(blocks), minlength=self.blocks)


def in_fewer_blocks(split: Split) -> Split:
    """For a metric that is called once for each block, at every checkpoint."""

    def merged(block: Array, count: int) -> Array:
        return block * min(count, METRIC_BLOCKS) // count

    def of(fold: Fold) -> Fold:
        return replace(fold, val_block=merged(fold.val_block, split.blocks))

    return replace(
        split,
        folds=tuple(map(of, split.folds)),
        whole=split.whole and of(split.whole),
        blocks=min(split.blocks, METRIC_BLOCKS),
        test_block=merged(split.test_block, split.test_block.max() + 1),
    )
