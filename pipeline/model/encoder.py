"""Imputation, indicators and scaling: from the raw matrix to the features that models see."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from . import Array
from .schema import UNSEEN, Schema

Scaling = Literal["none", "standard", "robust", "sparse", "range"]

MIN_LEVEL_ROWS = 2  # a category with fewer training rows counts as "other"
CLIP = 3.0
CHUNK_CELLS = 2**20  # rows are encoded in pieces, so that float64 scratch stays small


@dataclass(frozen=True)
class Feature:
    """(value − centre)·gain, where the value is read from one column of the raw matrix.

    reads   value
    number  the cell, or `fill` where it is missing; this alone is continuous
    flag    the same, of a 0/1 column
    missing 1 where the cell is missing
    level   1 where the cell is one of `codes`
    other   1 where the cell is present and none of `codes`

    An unseen level is neutral: each indicator of its column takes its training mean, `share`.
    """

    name: str
    slot: int
    reads: str
    codes: tuple[int, ...] = ()
    fill: float = 0.0
    share: float | None = None
    centre: float = 0.0
    gain: float = 1.0  # 0 where the training rows give the feature no use
    clip: bool = False  # z / √(1 + (z/3)²)

    def value(self, cells: Array) -> Array:
        missing = np.isnan(cells)
        if self.reads == "missing":
            return missing
        values = cells == self.codes[0] if self.reads == "level" else cells
        values = ~np.isin(cells, self.codes) if self.reads == "other" else values
        if self.share is not None:
            values = np.where(cells == UNSEEN, self.share, values)
        return np.where(missing, self.fill, values)

    def encode(self, cells: Array) -> Array:
        z = (self.value(cells) - self.centre) * self.gain
        if not self.clip:
            return z
        z = z.clip(-1e100, 1e100)  # so that the square is finite
        return z / np.sqrt(1 + (z / CLIP) ** 2)

    def fitted(self, cells: Array, scaling: Scaling) -> Self:
        """This feature with the statistics of the training rows' `cells`."""
        if not self.gain:
            return self
        feature, gaps = self, np.isnan(cells)
        present = cells[~gaps if self.reads == "number" else ~gaps & (cells != UNSEEN)]
        if self.reads == "other":
            counts = np.bincount(present.astype(np.intp), minlength=max(self.codes, default=0) + 1)
            common = tuple(code for code in self.codes if counts[code] >= MIN_LEVEL_ROWS)
            feature = replace(self, codes=common)
        elif self.reads in ("number", "flag") and len(present):
            feature = replace(self, fill=float(np.median(present)))
        if self.reads in ("flag", "level", "other") and len(present):
            share = float(feature.value(present).mean())
            unseen = self.reads != "flag" and not gaps.any()  # whether a missing level is new too
            feature = replace(feature, share=share, fill=share if unseen else feature.fill)
        values = feature.value(cells).astype(np.float64, copy=False)
        low, high = values.min(), values.max()
        if high - low < 1e-150 or (self.reads == "level" and values.sum() < MIN_LEVEL_ROWS):
            unscaled = scaling == "none" and self.reads == "number" and len(present) > 0
            return replace(feature, gain=float(unscaled))
        if scaling == "standard":
            return replace(feature, centre=float(values.mean()), gain=float(1 / values.std()))
        if scaling == "none" or self.reads != "number":
            return feature
        if scaling == "range":
            return replace(feature, centre=float(low + high) / 2, gain=float(2 / (high - low)))
        first, third = np.quantile(present, [0.25, 0.75])
        spread = third - first
        if not spread:  # most cells hold one value, and the range would squash the others together
            deviation = np.abs(present - feature.fill).mean()
            spread = 1.6 * deviation if scaling == "sparse" else (high - low) / 2
        return replace(feature, centre=feature.fill, gain=float(1 / spread), clip=True)


@dataclass(frozen=True)
class Encoder:
    """The features of one fold, continuous ones first."""

    layout: tuple[Feature, ...]

    @classmethod
    def unfitted(cls, schema: Schema, x: Array) -> Self:
        """The layout that all folds of the raw matrix `x` share."""
        features = []
        slots = [(column, name) for column in schema.columns for name in column.slots]
        # Sorted by the first rows' values, so that reordering or renaming columns changes nothing.
        for slot in np.lexsort(x[63::-1]).tolist():
            column, name = slots[slot]
            cells = x[:, slot]
            if column.kind == "categorical":
                codes = tuple(range(len(column.levels)))
                levels = [Feature(f"{name}={column.levels[c]}", slot, "level", (c,)) for c in codes]
                if len(codes) == 2 and not np.isin(cells, (2, UNSEEN)).any():
                    features.append(levels[1])  # the first is its complement
                else:
                    features += [*levels, Feature(f"{name}: other", slot, "other", codes)]
            else:
                reads = "flag" if column.kind in ("boolean", "text") else "number"
                features.append(Feature(name, slot, reads))
            if name == column.slots[0] and np.isnan(cells).any():
                features.append(Feature(f"{column.name}: missing", slot, "missing"))
        return cls(tuple(sorted(features, key=lambda feature: feature.reads != "number")))

    def in_table_order(self, schema: Schema, constant: tuple[str, ...]) -> Self:
        """With a zero in the place of each `constant` column, and indicators of gaps last."""
        owners = [column.name for column in schema.columns for _ in column.slots]
        places = {name: place for place, name in enumerate(schema.names)}
        keyed = [((f.reads == "missing", places[owners[f.slot]], f.slot), f) for f in self.layout]
        keyed += [((False, places[n], 0), Feature(n, 0, "flag", gain=0.0)) for n in constant]
        return type(self)(tuple(feature for _, feature in sorted(keyed, key=lambda pair: pair[0])))

    def fitted(self, x: Array, rows: Array, scaling: Scaling) -> Self:
        """This layout with the statistics of x[rows]."""
        return type(self)(tuple(f.fitted(x[:, f.slot][rows], scaling) for f in self.layout))

    def transform(self, matrix: Array, dtype: str, rows: Array | None = None) -> Array:
        """[rows, features] in `dtype`, of the whole raw matrix or of matrix[rows]."""
        count = len(matrix if rows is None else rows)
        encoded = np.empty((count, len(self.layout)), dtype)
        largest = np.finfo(dtype).max
        step = max(CHUNK_CELLS // len(self.layout), 1024)
        for start in range(0, count, step):
            piece = slice(start, start + step)
            taken = piece if rows is None else rows[piece]
            columns = [f.encode(matrix[:, f.slot][taken]) for f in self.layout]
            encoded[piece] = np.array(columns).T.clip(-largest, largest)
        return encoded

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(tuple(Feature(**f | {"codes": tuple(f["codes"])}) for f in stored["layout"]))
