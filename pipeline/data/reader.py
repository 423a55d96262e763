"""A table's settings, applied to its frames."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.core.settings.data import TableData, Validation, listed
from pipeline.data import columns, copies, labels
from pipeline.data.files import check_size, read_table
from pipeline.data.layout import Hints
from pipeline.data.sample import fingerprint
from pipeline.data.splits import Units
from pipeline.errors import InputError
from pipeline.model import Array, cells, dates, words
from pipeline.model.matrix import column_values
from pipeline.model.schema import Column, Kind, Schema, column_names, name_key, position_of, select


def read_frames(
    data: TableData, validation: Validation, frames: Mapping[str, pd.DataFrame], notes: list[str]
) -> dict[str, pd.DataFrame]:
    """The frame of each role that is given: data, val, test. The first gets distinct names."""
    if data.path is None and "data" not in frames:
        raise InputError("data=table needs a file. Add data.path=FILE and data.target=COLUMN.")
    found, target = {}, [data.target] if data.target else []
    hints = Hints(target, data.decimal, [*target, validation.group, *listed(data.categorical)])
    for role, path in {"data": data.path, "val": data.val_path, "test": data.test_path}.items():
        if (frame := frames.get(role)) is not None:
            check_size(*frame.shape)
            index = [name for name in frame.index.names if name not in (None, *frame.columns)]
            found[role] = (frame.reset_index(index) if index else frame).reset_index(drop=True)
            found[role].attrs = {"decimal": hints.decimal, "index": len(index)}
        elif path is not None:
            found[role] = read_table(Path(path), data, hints, notes if role == "data" else [])
        if role == "data":
            found[role].columns = names = column_names(found[role])
            hints = hints._replace(names=names, decimal=found[role].attrs["decimal"])
    return found


class Reader:
    """The user's choices, with every column that they name found in the table."""

    def __init__(
        self, data: TableData, validation: Validation, frame: pd.DataFrame, notes: list[str]
    ) -> None:
        index = list(frame.columns[: frame.attrs.get("index", 0)])
        names = list(frame.columns[len(index) :])

        def find(typed: str, key: str) -> str:
            return typed if typed in index else names[position_of(typed, names, key, "column")]

        if data.target is None:
            shown = ", ".join(names[:30])
            raise InputError(f"Name the column to predict with data.target. Choose from: {shown}.")
        self.missing, self.day_first, self.notes = listed(data.missing), data.day_first, notes
        self.words = columns.MAX_WORDS if data.words == "auto" else data.words
        self.target, time = find(data.target, "data.target"), validation.time
        self.group = find(validation.group, "validation.group") if validation.group else None
        self.time = find(time, "validation.time") if time and time != "auto" else None
        chosen = {self.target: "target"}
        for key in ("numeric", "categorical", "date", "drop"):
            for name in (find(typed, f"data.{key}") for typed in listed(getattr(data, key))):
                if chosen.setdefault(name, key) != key:
                    raise InputError(f"{name!r} is in both data.{chosen[name]} and data.{key}.")
        kinds: tuple[Kind, ...] = ("numeric", "categorical", "date")
        self.forced = {name: kind for name, key in chosen.items() for kind in kinds if key == kind}
        self.names = (*(name for name in index if chosen.get(name, "drop") != "drop"), *names)
        self.dropped = {name: "the index" for name in index if name not in self.names}
        self.dropped |= {name: "data.drop" for name, key in chosen.items() if key == "drop"}
        if self.group is not None and self.group not in chosen:
            self.dropped[self.group] = "the group"
        self.balanced = data.weight == "balanced" and data.weight not in self.names
        self.weight: str | None = None
        if data.weight is not None and not self.balanced:
            name = self.names[position_of(data.weight, self.names, "data.weight", "column")]
            if name == self.target:
                raise InputError(f"data.weight and data.target are both {name!r}. Change one.")
            if name not in self.forced:
                self.dropped[name] = "the weight"
            self.weight = name

    def usable_rows(self, frame: pd.DataFrame, what: str) -> tuple[pd.DataFrame, Array]:
        """The rows that have a target and a weight above 0, and their weights as written."""
        present = labels.has_target(self.column(frame, self.target), self.missing)
        frame = self._keep(frame, present, f"{what} for lack of a target")
        if self.weight is None or frame.empty:
            return frame, np.ones(len(frame))
        try:
            values = cells.numbers(self.column(frame, self.weight), self.missing)
        except InputError as error:
            raise InputError(f"data.weight: {error}") from error
        for fault, rows in {"missing": np.isnan(values), "negative": values < 0}.items():
            if rows.any():
                found = f"{self.weight!r} is {fault} in {rows.sum():,} of the {what}"
                raise InputError(f"data.weight: {found}. Give every row a weight of 0 or more.")
        if not (kept := values > 0).any():
            raise InputError(
                f"data.weight: {self.weight!r} is 0 in all the {what}. Some must count."
            )
        return self._keep(frame, kept, f"{what} for a weight of 0"), values[kept]

    def _keep(self, frame: pd.DataFrame, kept: Array, why: str) -> pd.DataFrame:
        if kept.all():
            return frame
        self.notes.append(f"Dropped {(~kept).sum():,} of the {why}.")
        return frame[kept]

    def column(self, frame: pd.DataFrame, name: str) -> pd.Series:
        return select(frame, [name], self.names, self.target)[name]

    def inputs(self, frame: pd.DataFrame, rows: Array) -> tuple[list[Column], dict[str, str]]:
        """The columns to use, inferred from frame[rows], and why the rest are left out."""
        found: dict[str, Column | str] = dict(self.dropped)
        for name in (name for name in self.names if name != self.target and name not in found):
            series, forced = frame[name].iloc[rows], self.forced.get(name)
            found[name] = columns.infer(series, forced, self.missing, self.day_first, self.words)
        if not any(isinstance(column, Column) for column in found.values()):
            # 1, 2, 3, ... with nothing beside it is the x of a curve.
            found |= {name: Column(name) for name in found if found[name] == columns.ROW_NUMBER}
        left_out = {name: why for name, why in found.items() if isinstance(why, str)}
        if not (used := [column for column in found.values() if isinstance(column, Column)]):
            reasons = ", ".join(f"{name} ({why})" for name, why in list(left_out.items())[:12])
            fix = f"Name one of these in data.numeric or data.categorical: {reasons}."
            fix = fix if reasons else "Check data.separator."
            raise InputError(f"No column is left to predict {self.target!r} from. {fix}")
        return used, left_out

    def contents(self, frame: pd.DataFrame, used: Sequence[Column]) -> list[tuple[Array, bool]]:
        """Each column's values, with rare categories told apart, and whether it is categorical."""
        chosen = select(frame, [column.name for column in used], self.names, self.target)

        def values(column: Column) -> Array:
            if column.kind == "text":  # rows are alike if they have the same words
                found = words.indicators(chosen[column.name], column.words, self.missing) == 1
                packed = pd.DataFrame(np.packbits(found, axis=1))
                return (pd.util.hash_pandas_object(packed, index=False).to_numpy() >> 11) * 1.0
            if column.kind != "categorical":
                return column_values(chosen[column.name], column, self.missing)[:, 0]
            codes, texts = cells.distinct(chosen[column.name], self.missing, column.literal)
            return cells.per_row(pd.util.hash_array(np.array(texts, object)) >> 11, codes)

        return [(values(column), column.is_spelt) for column in used]

    def moments(self, series: pd.Series) -> Array:
        """Each row's time. In a table that is in order, a gap takes the time of its neighbour."""
        if self.forced.get(str(series.name), columns.kind_of(series, self.missing)) == "numeric":
            values = cells.numbers(series, self.missing)
        else:
            values = dates.days(series, self.day_first, self.missing)
        return pd.Series(values).ffill().bfill().to_numpy() if dates.in_order(values) else values

    def find_time(self, frame: pd.DataFrame, used: Sequence[Column], least: int) -> None:
        """Takes the finest date that the rows are sorted by, if it has `least` distinct times."""
        names = [column.name for column in used if column.kind == "date"]
        for name in names + [n for n in self.dropped if columns.kind_of(frame[n]) == "date"]:
            with suppress(InputError):  # a column that is left out need not be readable
                moments, full = self.moments(frame[name]), frame[name].notna().mean() > 0.9
                if full and dates.in_order(moments) and (times := len(np.unique(moments))) >= least:
                    self.time, least = name, times + 1
        if self.time:
            note = f"The rows are in the order of {self.time!r}, so they are split by time"
            self.notes.append(f"{note} (validation.time=null splits at random).")

    def units(self, frame: pd.DataFrame, copied: Array) -> Units:
        """Rows that belong together. The user's test file need not name groups or times."""
        name = self.group or self.time
        if name is None or name_key(name) not in map(name_key, frame.columns):
            return Units(copied)
        if self.group is not None:
            codes = cells.distinct(self.column(frame, name), self.missing, ())[0]
            alone = codes.max() + 1 + np.arange(len(codes))  # for rows without a group
            return Units(copies.joined(copied, np.where(codes < 0, alone, codes)))
        if gaps := np.isnan(moments := self.moments(self.column(frame, name))).sum():
            raise InputError(f"validation.time: {name!r} is missing in {gaps:,} rows. Fill it in.")
        return Units(np.unique(moments, return_inverse=True)[1], ordered=True)

    def digest(self, frame: pd.DataFrame, schema: Schema, y: Array, units: Units) -> str:
        """A hash that the columns' names and order, and the way of saving, do not affect."""
        inputs = zip(schema.columns, self.contents(frame, schema.columns), strict=True)
        parts = [fingerprint([c.kind, np.nan_to_num(v, nan=np.inf)]) for c, (v, _) in inputs]
        classes = repr([str(key) for key in labels.sort_keys(schema.classes)])
        return fingerprint([*sorted(parts), y, classes, units.of_row.astype(np.int64)])
