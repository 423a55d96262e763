"""A table to a sample: set the test rows apart, then learn from the rest how to read it."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pipeline.core.settings.data import BundledData, TableData, Validation
from pipeline.data import copies, labels
from pipeline.data.notes import describe
from pipeline.data.reader import Reader, read_frames
from pipeline.data.sample import Sample, Task, fingerprint
from pipeline.data.splits import Units, stream
from pipeline.errors import InputError
from pipeline.model import Array
from pipeline.model.matrix import raw_matrix
from pipeline.model.schema import Schema

MIN_ROWS = 10

_SUFFIXES = re.compile(r"(\.[a-z]\w{0,6})?(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


class Part(NamedTuple):
    """Rows of the raw matrix with their targets, units and weights."""

    x: Array
    y: Array
    units: Units
    weight: Array

    def take(self, mask: Array) -> Self:
        if mask.all():
            return self
        # Through the transpose, so that each column stays contiguous.
        x = self.x.T.compress(mask, axis=1).T
        return type(self)(x, self.y[mask], self.units.take(mask), self.weight[mask])


def bundled(data: BundledData) -> tuple[TableData, dict[str, pd.DataFrame]]:
    """A scikit-learn set as its loader gives it, with the settings that read it."""
    from sklearn import datasets

    unscaled = {"scaled": False} if data.name == "diabetes" else {}
    frame = getattr(datasets, f"load_{data.name}")(as_frame=True, **unscaled).frame
    if unscaled:  # scaled as the loader would, but without the stray last digits of old releases
        x = np.ascontiguousarray(frame.iloc[:, :-1]).round(4)
        frame[frame.columns[:-1]] = (x - x.mean(axis=0)) / x.std(axis=0) / len(x) ** 0.5
    table = TableData(
        path=data.name, target="target", weight=data.weight, test_share=data.test_share
    )
    table = replace(table, task="regression" if data.name == "diabetes" else "multiclass")
    return replace(table, numeric=tuple(frame.columns[:-1])), {"data": frame}


def sample(
    data: TableData,
    validation: Validation,
    seed: int,
    frames: Mapping[str, pd.DataFrame],
    whole: bool = False,
) -> Sample:
    """`whole` puts the test rows after the others, and learns from them too."""
    notes: list[str] = []
    tables = read_frames(data, validation, frames, notes)
    reader = Reader(data, validation, tables["data"], notes)
    frame, weight = reader.usable_rows(tables.pop("data"), "rows")
    if len(frame) < MIN_ROWS:
        raise InputError(f"Too few rows: {len(frame)} have a target, and a sweep needs {MIN_ROWS}.")
    target = frame[reader.target].copy()
    classify = labels.is_classification(target, data.task)

    # This first look at all rows only finds the copies and the order, which the split respects.
    used = reader.inputs(frame, np.arange(len(frame)))[0]
    copied = copies.copy_units(reader.contents(frame, used))
    if validation.time == "auto" and validation.allows_time:
        reader.find_time(frame, used, least=2 * validation.folds + 2)
    if (repeats := len(frame) - int(copied.max()) - 1) and reader.time is None:
        notes.append(f"{repeats:,} rows repeat another's inputs; copies are never split apart.")
    units = reader.units(frame, copied)
    if classify and validation.stratify:
        strata = labels.target_values(target, labels.find_classes(target))
        units = replace(units, strata=strata.astype(np.intp))
    tested = np.zeros(len(frame), bool) if "test" in tables else _test_rows(units, data, seed)
    if whole:
        order, tested = np.argsort(tested, kind="stable"), np.zeros(len(frame), bool)
        frame, target, units = frame.iloc[order], target.iloc[order], units.take(order)
        weight, copied = weight[order], copied[order]

    rows = np.flatnonzero(~tested)
    used, left_out = reader.inputs(frame, rows[np.unique(copied[rows], return_index=True)[1]])
    classes = labels.find_classes(target.iloc[rows]) if classify else ()
    written = (frame.attrs["decimal"], data.encoding, data.separator)
    schema = Schema(tuple(used), reader.target, reader.names, classes, reader.missing, *written)
    y = labels.target_values(target, classes)
    digests = [reader.digest(frame, schema, y, units)]
    train = Part(raw_matrix(schema, frame), y, units, weight)
    del frame  # a large table is held at most twice
    held = {"test": _of_known_classes(train.take(tested), "test", reader)} if tested.any() else {}
    train = train.take(~tested)
    task = labels.checked_task(reader.target, train.y, classes, data.task)

    new = {}
    for role, frame in tables.items():
        try:
            frame, part = labelled(reader, schema, frame, role)
            held[role] = _of_known_classes(part, role, reader)
        except InputError as error:
            raise InputError(f"data.{role}_path: {error}") from error
        digests += [role, reader.digest(frame, schema, part.y, part.units)]
        if old := (copy := _copies(train, held[role])).sum():
            notes.append(f"Warning: {old:,} of your {len(copy):,} {role} rows are copies.")
            new[role] = ~copy
    own_val = None
    if val := held.get("val"):
        own_val = np.repeat([False, True], [len(train.y), len(val.y)])
        of_row = np.append(train.units.of_row, val.units.of_row + train.units.count)
        units = Units(of_row, ordered=units.ordered)
        x, weight = np.hstack([train.x.T, val.x.T]).T, np.append(train.weight, val.weight)
        train = Part(x, np.append(train.y, val.y), units, weight)
    if validation.kind == "loo":  # which would otherwise train on a row's copy
        again = pd.DataFrame({"unit": train.units.of_row, "y": train.y}).duplicated().to_numpy()
        if again.any():
            notes.append(f"Leave-one-out keeps one of each copied row: {again.sum():,} dropped.")
        train = train.take(~again)
    count = len(train.y)
    test = train.take(np.arange(count) < 2) if whole else held["test"]  # training wants some
    scaled = _row_weights(reader, train, test, task)
    return Sample(
        label=_label(data.path or ""),
        task=task,
        balanced=reader.balanced,
        schema=schema,
        fingerprint=fingerprint([task, *digests, *([] if scaled is None else [scaled])]),
        x=train.x,
        y=train.y,
        units=train.units,
        weight=None if scaled is None else scaled[:count],
        test_x=test.x,
        test_y=test.y,
        test_units=test.units,
        test_row_weight=None if scaled is None else scaled[count:],
        own_test="test" in tables,
        test_is_new=new.get("test"),
        time=reader.time if validation.time == "auto" else validation.time,
        own_val=own_val,
        constant=tuple(name for name, why in left_out.items() if why == "constant"),
        notes=describe(schema, left_out, train.x, train.y, task) + notes,
    )


def _row_weights(reader: Reader, train: Part, test: Part, task: Task) -> Array | None:
    """The training rows' weights, scaled to a mean of 1, then the test rows' on that scale."""
    count = len(train.y)
    if reader.balanced:
        if task == "regression":
            raise InputError(
                "data.weight=balanced is for classes, and the target holds numbers. Name a "
                "column of weights, or add data.task=multiclass."
            )
        index = np.append(train.y, test.y).astype(np.intp)
        values = 1 / np.bincount(index[:count], minlength=index.max() + 1).clip(1)[index]
        return values / values[:count].mean()
    if reader.weight is None:
        return None
    values = np.append(train.weight, test.weight) / train.weight.mean()
    if (effective := count / np.mean(values[:count] ** 2)) < count / 10:
        reader.notes.append(
            f"Warning: the weights are so uneven that the rows count as about {effective:,.0f}. "
            "The errors' intervals may be far too narrow."
        )
    return values


def _label(path: str) -> str:
    """The file's name without its extensions, in letters that are safe anywhere."""
    name = unicodedata.normalize("NFKD", _SUFFIXES.sub("", Path(path).name, count=1))
    words = re.findall(r"\w+", name.encode("ascii", "ignore").decode().lower())
    return "-".join(words)[:40].strip("-") or "table"


def _test_rows(units: Units, data: TableData, seed: int) -> Array:
    tested = units.held_out(data.test_share, stream(seed, "test"))
    if (left := int((~tested).sum())) < MIN_ROWS / 2 or units.count < 3:
        fix = "Lower data.test_share, or add distinct rows, groups or times"
        raise InputError(f"Too few rows: {left} are left to train on. {fix} ({units.count} now).")
    return tested


def labelled(
    reader: Reader, schema: Schema, frame: pd.DataFrame, role: str
) -> tuple[pd.DataFrame, Part]:
    """The usable rows of another table than the training one. An unknown class is NaN."""
    frame, weight = reader.usable_rows(frame, f"{role} rows")
    if frame.empty:
        raise InputError(f"No row has a value for the target {schema.target!r}.")
    x = raw_matrix(schema, frame)
    y = labels.target_values(reader.column(frame, schema.target), schema.classes)
    units = reader.units(frame, copies.copy_units(reader.contents(frame, schema.columns)))
    return frame, Part(x, y, units, weight)


def _copies(train: Part, other: Part) -> Array:
    """A mask of the rows of `other` that are copies, target and all, of a row of `train`."""
    pairs = [*zip(train.x.T, other.x.T, strict=True), (train.y, other.y)]
    unit = copies.copy_units([(np.append(*pair), False) for pair in pairs])
    return np.isin(unit[len(train.y) :], unit[: len(train.y)])


def _of_known_classes(part: Part, role: str, reader: Reader) -> Part:
    """Without rows of a class that training never sees, whose log loss is undefined."""
    count = (unknown := np.isnan(part.y)).sum()
    if 2 * count > len(unknown):
        fix = "Add validation.time=null." if reader.time else "Check how the classes are spelt."
        raise InputError(f"Most {role} rows have a class that no training row has. {fix}")
    if count:
        said = f"{count:,} {role} rows are not scored, as no training row has their class."
        reader.notes.append(f"Warning: {said}")
    return part.take(~unknown)
