"""The data layer's entry: settings in, encoded folds out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pipeline.core.settings.data import BundledData, DataSettings, NoData, TableData, Validation
from pipeline.core.split import Fold, Rows, Split
from pipeline.data import splits, synthetic
from pipeline.data.sample import NO_ROWS, Sample, fingerprint
from pipeline.errors import InputError
from pipeline.model import Array
from pipeline.model.encoder import Encoder, Scaling

if TYPE_CHECKING:
    import pandas as pd

    Frames = Mapping[str, pd.DataFrame] | None

MAX_ENCODED_CELLS = 2_000_000_000


@dataclass(frozen=True, kw_only=True)
class Dataset(Sample):
    """A sample and the way it is validated."""

    validation: str  # kfold, holdout or loo
    settings: Validation  # with `time` resolved
    seed: int
    table_order: bool = False  # whether features keep the order of the table's columns

    @property
    def rows(self) -> int:
        return len(self.y)

    @property
    def synthetic(self) -> bool:
        return self.truth is not None

    @property
    def largest_pixel(self) -> float:
        """The top of the range that most of many inputs share, as pixels do; or else 0."""
        spans = Counter(column.span for column in self.schema.columns if column.kind == "numeric")
        shared = [span for span in spans if 2 * spans[span] > len(self.schema.columns) >= 16]
        return max((abs(end) for span in shared for end in span), default=0)

    def in_table_order(self) -> Dataset:
        """For a model that may read its inputs as a sequence or an image."""
        places = [name in self.constant for name in self.schema.names if name != self.schema.target]
        digest = fingerprint([self.fingerprint, repr(places), np.nan_to_num(self.x[:64])])
        notes = [note for note in self.notes if not note.startswith("Left out as constant")]
        return replace(self, table_order=True, fingerprint=digest, notes=notes)

    @property
    def scored_test(self) -> Array | slice:
        """The test rows that E_out is of: those that copy no training row, if there are any."""
        new = self.test_is_new
        return new if new is not None and new.any() else slice(None)

    @property
    def never_negative(self) -> bool:
        return not (self.synthetic or self.schema.classes) and bool(self.y.min() >= 0)

    def undivided(self, scaling: Scaling, dtype: str, count: int = 1) -> tuple[Split, Encoder]:
        """`count` folds that each train on every row. Their E_val means nothing."""
        split, (encoder,) = self.split(scaling, dtype, folds=False, whole=True)
        whole = split.every_row
        fold = replace(whole, val=whole.val.take(slice(2)), val_block=whole.val_block[:2])
        return replace(split, folds=(fold,) * count, whole=None), encoder

    def split(
        self, scaling: Scaling, dtype: str, folds: bool = True, whole: bool = False, free: int = 0
    ) -> tuple[Split, list[Encoder]]:
        """The encoded folds, and their encoders followed by that of `whole` if it is asked for."""
        if not self.rows:
            return Split((), None, 0, 0, 0, self.y), []
        if scaling == "range" and self.synthetic:
            scaling = "none"
        masks = self.partitions() if folds else []
        scored = np.logical_or.reduce([val for _, val in masks]) if masks else None
        (block, blocks), new = self.units.blocks(scored), self.scored_test
        layout = Encoder.unfitted(self.schema, self.x)
        if self.table_order:
            layout = layout.in_table_order(self.schema, self.constant)
        shape = len(masks) + whole, self.rows + len(self.test_y), len(layout.layout)
        # Training copies the folds, so they may take half of the `free` bytes, if those are given.
        limit = min(MAX_ENCODED_CELLS, (free or np.inf) / 2 / np.dtype(dtype).itemsize)
        if np.prod(shape) > limit:
            raise InputError(
                f"{shape[0]} folds of {shape[1]:,} rows by {shape[2]:,} features pass the limit of "
                f"{limit:,.0f} numbers in memory. Use validation=holdout, or fewer rows or columns."
            )

        test_weight = self.test_row_weight
        test_weight = None if test_weight is None else _mean_of_one(test_weight[new])

        def encode(train: Array, val: Array) -> tuple[Fold, Encoder]:
            encoder = layout.fitted(self.x, train, scaling)

            def part(rows: Array) -> Rows:
                weight = None if self.weight is None else self.weight[rows]
                return Rows(encoder.transform(self.x, dtype, rows), self.y[rows], weight)

            fit = part(train)
            test = Rows(encoder.transform(self.test_x[new], dtype), self.test_y[new], test_weight)
            return Fold(fit, fit if val is train else part(val), test, block[val]), encoder

        encoded = [encode(np.flatnonzero(train), np.flatnonzero(val)) for train, val in masks]
        every = np.arange(self.rows)
        encoded += [encode(every, every)] if whole else []
        split = Split(
            folds=tuple(fold for fold, _ in encoded[: len(masks)]),
            whole=encoded[-1][0] if whole else None,
            classes=len(self.schema.classes),
            numeric=sum(feature.reads == "number" for feature in layout.layout),
            blocks=blocks,
            test_block=self.test_units.blocks()[0][new],
            test_weight=self.test_weight,
            noise_variance=self.noise_variance,
            balanced=self.balanced,
            never_negative=self.never_negative,
            labels=self.schema.classes,
        )
        return split, [encoder for _, encoder in encoded]

    def partitions(self) -> list[tuple[Array, Array]]:
        """Masks of D_t and D_v over the rows of `x`, for every fold."""
        if self.own_val is not None:
            return [(~self.own_val, self.own_val)]
        return splits.partitions(self.units, self.validation, self.settings, self.seed)


def _mean_of_one(weight: Array) -> Array:
    return weight / weight.mean()


def load(
    data: DataSettings,
    validation: Validation,
    seed: int,
    frames: Frames = None,
    whole: bool = False,
) -> Dataset:
    """Reads or draws the data. `frames` ("data", "val", "test") stand in for a table's files.

    `whole` is for a refit: a table's test rows then count like the others.
    """
    if isinstance(data, NoData):
        return Dataset(**vars(NO_ROWS), validation="holdout", settings=validation, seed=seed)
    data_seed = seed if data.seed is None else data.seed
    if isinstance(data, TableData | BundledData):
        from pipeline.data import table  # pandas takes half a second to import

        data, frames = table.bundled(data) if isinstance(data, BundledData) else (data, frames)
        sample = table.sample(data, validation, data_seed, frames or {}, whole)
    elif validation.group is not None or validation.time not in (None, "auto"):
        raise InputError("validation.group and validation.time name columns, so need data=table.")
    else:
        sample = synthetic.draw(data, data_seed)
    validation = replace(validation, time=sample.time)
    kind = splits.resolve(validation, sample.units, sample.own_val is not None)
    return Dataset(**vars(sample), validation=kind, settings=validation, seed=seed)
