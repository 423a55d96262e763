"""A table's settings, applied to its frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.data import cells, columns, copies, dates, labels
from pipeline.data.body import Table
from pipeline.data.sample import fingerprint
from pipeline.data.schema import Column, Kind, Schema, name_key, position_of, select
from pipeline.data.splits import Units
from pipeline.errors import InputError
from pipeline.settings.data import TableData, Validation, listed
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
    def of(cls, data: TableData, validation: Validation, table: Table) -> Reader:
        """A DataFrame's index is no input, unless a setting names its kind."""
        index, names = table.index, tuple(table.frame.columns[len(table.index) :])

        def find(typed: str, key: str) -> str:
            return typed if typed in index else names[position_of(typed, names, key, "column")]

        if data.target is None:
            shown = ", ".join(names[:30])
            raise InputError(f"Name the column to predict with data.target. Choose from: {shown}.")
        target = find(data.target, "data.target")
        group = validation.group and find(validation.group, "validation.group")
        time = validation.time and find(validation.time, "validation.time")
        chosen = {target: "target"}
        for key in ("numeric", "categorical", "date", "drop"):
            for name in (find(typed, f"data.{key}") for typed in listed(getattr(data, key))):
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
        names = (*(name for name in index if name in (target, *forced)), *names)
        dropped |= {name: "the index" for name in index if name not in names}
        return cls(
            replace(data, decimal=table.decimal), names, target, group, time, forced, dropped
        )

    @property
    def missing(self) -> tuple[str, ...]:
        return listed(self.data.missing)

    def labelled(self, frame: pd.DataFrame, what: str, notes: list[str]) -> pd.DataFrame:
        """The rows that have a target."""
        present = labels.has_target(
            self.column(frame, self.target), self.missing, self.data.decimal
        )
        if present.all():
            return frame
        notes.append(f"Dropped {(~present).sum():,} of the {what} for lack of a target.")
        return frame[present]

    def column(self, frame: pd.DataFrame, name: str) -> pd.Series:
        return select(frame, [name], self.names, self.target)[name]

    def inputs(self, frame: pd.DataFrame, rows: Array) -> tuple[list[Column], dict[str, str]]:
        """The columns to use, inferred from frame[rows], and why the rest are left out."""
        given = Column("", day_first=self.data.day_first, decimal=self.data.decimal)
        found = {
            name: self.dropped.get(name)
            or columns.infer(
                frame[name].iloc[rows],
                self.forced.get(name),
                self.missing,
                replace(given, name=name),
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
                codes, texts = cells.distinct(series, self.missing, column.literal)
                hashes = pd.util.hash_array(np.array(texts, dtype=object)) >> np.uint64(11)
                yield cells.per_row(hashes, codes), True
            else:
                yield columns.column_values(series, column, self.missing)[:, 0], False

    def copied(self, frame: pd.DataFrame, used: Sequence[Column]) -> Array:
        return copies.copy_units(lambda: self.contents(frame, used))

    def moments(self, series: pd.Series) -> Array:
        """Each row's time. In a table that is in order, a gap takes the time of its neighbour."""
        name = str(series.name)
        if self.forced.get(name, columns.kind_of(series, self.missing)) == "numeric":
            values = cells.numbers(series, Column(name, decimal=self.data.decimal), self.missing)
        else:
            values = dates.days(series, self.data.day_first, self.missing)
        return pd.Series(values).ffill().bfill().to_numpy() if dates.in_order(values) else values

    def ordering_date(self, frame: pd.DataFrame, used: Sequence[Column], least: int) -> str | None:
        """The finest date column that the rows are sorted by, if it has `least` distinct times."""
        names = [column.name for column in used if column.kind == "date"]
        names += [name for name in self.dropped if columns.kind_of(frame[name]) == "date"]
        times = {}
        for name in sorted(names):
            with suppress(InputError):  # a column that is left out need not be readable
                moments = self.moments(frame[name])
                if dates.in_order(moments) and frame[name].count() > 0.9 * len(frame):
                    times[name] = len(np.unique(moments))
        return max((n for n in times if times[n] >= least), key=times.__getitem__, default=None)

    def units(self, frame: pd.DataFrame, copied: Array) -> Units:
        """Rows that belong together. The user's test file need not name groups or times."""
        name = self.group or self.time
        if name is None or name_key(name) not in map(name_key, frame.columns):
            return Units(copied)
        series = self.column(frame, name)
        if self.group is not None:
            codes = cells.distinct(series, self.missing, ())[0]
            alone = codes.max() + 1 + np.arange(len(codes))  # for rows without a group
            return Units(copies.joined(copied, np.where(codes < 0, alone, codes)))
        moments = self.moments(series)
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
        y = labels.target_values(self.column(frame, self.target), schema.classes, schema.decimal)
        classes = repr([str(key) for key in labels.sort_keys(schema.classes)])
        return fingerprint([*sorted(parts), y, classes, units.of_row.astype(np.int64)])
