"""A table's settings, applied to its frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.data import cells, columns, copies, dates, labels
from pipeline.data.sample import fingerprint
from pipeline.data.schema import Column, Kind, Schema, locate, position_of, select
from pipeline.data.splits import Units
from pipeline.errors import InputError
from pipeline.settings.data import Names, TableData, Validation
from pipeline.split import Array


@dataclass(frozen=True)
class Reader:
    """The user's choices, with every column that they name found in the table."""

    data: TableData
    names: tuple[str, ...]
    target: str
    group: str | None
    time: str | None
    forced: dict[str, Kind]
    dropped: dict[str, str]  # with the reason

    @classmethod
    def of(cls, data: TableData, validation: Validation, names: tuple[str, ...]) -> Reader:
        def find(typed: str, key: str) -> str:
            return names[position_of(typed, names, key, "column")]

        if data.target is None:
            listed = ", ".join(names[:30])
            raise InputError(f"Name the column to predict with data.target. Choose from: {listed}.")
        target = find(data.target, "data.target")
        group, time = (
            None
            if (typed := getattr(validation, key)) is None
            else find(typed, f"validation.{key}")
            for key in ("group", "time")
        )
        chosen = {target: "target"}
        for key in ("numeric", "categorical", "date", "drop"):
            for name in (find(typed, f"data.{key}") for typed in _listed(getattr(data, key))):
                if chosen.setdefault(name, key) != key:
                    raise InputError(
                        f"{name!r} is in both data.{chosen[name]} and data.{key}. Keep it in one; "
                        "data.task says how the target is read."
                    )
        kinds: tuple[Kind, ...] = ("numeric", "categorical", "date")
        forced = {name: kind for name, key in chosen.items() for kind in kinds if key == kind}
        dropped = {name: "data.drop" for name, key in chosen.items() if key == "drop"}
        if group is not None and group not in chosen:
            dropped[group] = "the group"
        return cls(data, names, target, group, time, forced, dropped)

    @property
    def missing(self) -> tuple[str, ...]:
        return _listed(self.data.missing)

    def labelled(self, frame: pd.DataFrame, what: str, notes: list[str]) -> pd.DataFrame:
        """The rows that have a target."""
        present = labels.has_target(self.column(frame, self.target), self.missing)
        if present.all():
            return frame
        notes.append(f"Dropped {(~present).sum():,} of the {what} for lack of a target.")
        return frame[present]

    def column(self, frame: pd.DataFrame, name: str) -> pd.Series:
        return select(frame, [name], self.names, self.target)[name]

    def inputs(self, frame: pd.DataFrame, rows: Array) -> tuple[list[Column], dict[str, str]]:
        """The columns to use, judged by frame[rows], and the reasons for leaving out the rest."""
        found = {
            name: self.dropped.get(name)
            or columns.infer(
                frame[name].iloc[rows], self.forced.get(name), self.missing, self.data.day_first
            )
            for name in self.names
            if name != self.target
        }
        if not any(isinstance(column, Column) for column in found.values()):
            # 1, 2, 3, ... with nothing beside it is the x of a curve.
            found |= {name: Column(name) for name in found if found[name] == columns.ROW_NUMBER}
        used = [column for column in found.values() if isinstance(column, Column)]
        left_out = {name: why for name, why in found.items() if isinstance(why, str)}
        if not used:
            reasons = ", ".join(f"{name} ({why})" for name, why in list(left_out.items())[:12])
            raise InputError(
                f"No column is left to predict {self.target!r} from. Left out: {reasons}. "
                "Name one in data.numeric or data.categorical to keep it."
                if reasons
                else f"The table has only the column {self.target!r}. Check data.separator."
            )
        return used, left_out

    def contents(self, frame: pd.DataFrame, used: Sequence[Column]) -> Iterator[tuple[Array, bool]]:
        """Each column's values, with rare categories told apart, and whether it is categorical."""
        chosen = select(frame, [column.name for column in used], self.names, self.target)
        for column in used:
            series = chosen[column.name]
            if column.kind == "categorical":
                codes, texts = cells.categories(series, self.missing)
                hashes = pd.util.hash_array(np.array(texts, dtype=object)) >> np.uint64(11)
                yield cells.per_row(hashes, codes), True
            else:
                yield columns.column_values(series, column, self.missing)[:, 0], False

    def copied(self, frame: pd.DataFrame, used: Sequence[Column]) -> Array:
        return copies.copy_units(lambda: self.contents(frame, used))

    def units(self, frame: pd.DataFrame, copied: Array) -> Units:
        """Rows that belong together. The user's own test file need not name groups or times."""
        name = self.group or self.time
        if name is None or locate(name, [str(found) for found in frame.columns]) is None:
            return Units(copied)
        series = self.column(frame, name)
        if self.group is not None:
            codes = cells.categories(series, self.missing)[0]
            own = codes.max() + 1 + np.arange(len(codes))  # a row without a group is its own
            return Units(copies.joined(copied, np.where(codes < 0, own, codes)))
        if self.forced.get(name, columns.kind_of(series, self.missing)) == "numeric":
            moments = cells.numbers(series, self.missing)
        else:
            moments = dates.days(series, self.data.day_first, self.missing)
        if np.isnan(moments).any():
            raise InputError(
                f"validation.time: {name!r} is missing in {np.isnan(moments).sum():,} rows, which "
                "therefore have no place in time. Fill it in or remove them."
            )
        return Units(np.unique(moments, return_inverse=True)[1], ordered=True)

    def digest(self, frame: pd.DataFrame, schema: Schema, units: Units) -> str:
        """A hash that the columns' names and order, and the way of saving, do not affect."""
        inputs = zip(schema.columns, self.contents(frame, schema.columns), strict=True)
        parts = [fingerprint([c.kind, np.nan_to_num(v, nan=np.inf)]) for c, (v, _) in inputs]
        y = labels.target_values(self.column(frame, self.target), schema.classes)
        classes = repr([cells.plain(str(label)) for label in schema.classes])
        return fingerprint([*sorted(parts), y, classes, units.of_row.astype(np.int64)])


def _listed(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names
