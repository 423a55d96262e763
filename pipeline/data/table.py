"""A table to a sample: set the test rows apart, then learn from the rest how to read it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.data import copies, labels, sources
from pipeline.data.notes import describe
from pipeline.data.reader import Reader
from pipeline.data.sample import Sample, fingerprint
from pipeline.data.schema import Schema
from pipeline.data.splits import Units, stream
from pipeline.errors import InputError
from pipeline.settings.data import BundledData, TableData, Validation
from pipeline.split import Array

MIN_ROWS = 10


@dataclass(frozen=True)
class Part:
    """Rows of the raw matrix with their targets and units."""

    x: Array
    y: Array
    units: Units

    def take(self, mask: Array) -> Part:
        if mask.all():
            return self
        # Through the transpose, so that each column stays contiguous.
        return Part(self.x.T.compress(mask, axis=1).T, self.y[mask], self.units.take(mask))

    def joined(self, other: Part) -> Part:
        units = np.append(self.units.of_row, other.units.of_row + self.units.count)
        x = np.hstack([self.x.T, other.x.T]).T
        return Part(x, np.append(self.y, other.y), Units(units, ordered=self.units.ordered))


def sample(
    data: TableData | BundledData,
    validation: Validation,
    seed: int,
    frames: Mapping[str, pd.DataFrame] | None,
) -> Sample:
    if isinstance(data, BundledData):
        data, frames = sources.bundled(data)
    tables = sources.tables(data, validation, frames or {})
    auto = validation.time == "auto"
    reader = Reader.of(data, replace(validation, time=None) if auto else validation, tables["data"])
    frame = reader.labelled(tables["data"].frame, "rows", tables["data"].notes)
    source = replace(tables.pop("data"), frame=frame.iloc[:0].copy())
    notes, decimal = source.notes, source.decimal
    if len(frame) < MIN_ROWS:
        raise InputError(f"Too few rows: {len(frame)} have a target, and a sweep needs {MIN_ROWS}.")
    target = frame[reader.target].copy()
    classify = labels.is_classification(target, data.task, decimal)

    # This first look at all rows only finds the copies and the order, which the split respects.
    used = reader.inputs(frame, np.arange(len(frame)))[0]
    copied = reader.copied(frame, used)
    if auto and validation.allows_time:
        reader = replace(reader, time=reader.ordering_date(frame, used, 2 * validation.folds + 2))
    if auto and reader.time:
        notes.append(
            f"The rows are in the order of {reader.time!r}, so they are split by time "
            "(validation.time=null splits at random)."
        )
    if (repeats := len(frame) - int(copied.max()) - 1) and reader.time is None:
        notes.append(f"{repeats:,} rows repeat another's inputs; copies are never split apart.")
    units = reader.units(frame, copied)
    if classify and validation.stratify:
        strata = labels.target_values(target, labels.find_classes(target))
        units = replace(units, strata=strata.astype(np.intp))
    tested = np.zeros(len(frame), bool)
    if "test" not in tables:
        tested = _test_rows(units, data.test_share, seed)

    rows = np.flatnonzero(~tested)
    used, left_out = reader.inputs(frame, rows[np.unique(copied[rows], return_index=True)[1]])
    classes = labels.find_classes(target.iloc[rows], source.text) if classify else ()
    written = (decimal, data.encoding, data.separator, source.units)
    schema = Schema(tuple(used), reader.target, reader.names, classes, reader.missing, *written)
    digests = [reader.digest(frame, schema, units)]
    train = Part(schema.matrix(frame), labels.target_values(target, classes, decimal), units)
    del frame  # a large table is held at most twice
    held = {"test": train.take(tested)} if tested.any() else {}
    train = train.take(~tested)
    task = labels.checked_task(reader.target, train.y, classes, data.task)

    for role, table in tables.items():
        try:
            written_as = replace(schema, decimal=table.decimal or decimal)
            part, digest = _given(reader, written_as, table.frame, role, notes)
        except InputError as error:
            raise InputError(f"data.{role}_path: {error}") from error
        held[role] = part
        digests += [role, digest]
    held = {role: _of_known_classes(part, role, schema, notes) for role, part in held.items()}
    new = {role: _is_new(train, held[role], role, notes) for role in tables}
    own_val = None
    if "val" in held:
        own_val = np.repeat([False, True], [len(train.y), len(held["val"].y)])
        train = train.joined(held["val"])
    if validation.kind == "loo":
        train = _without_copies(train, notes)
    return Sample(
        label=sources.label(data),
        task=task,
        schema=schema,
        fingerprint=fingerprint([task, *digests]),
        x=train.x,
        y=train.y,
        units=train.units,
        test_x=held["test"].x,
        test_y=held["test"].y,
        test_units=held["test"].units,
        test_is_new=new.get("test"),
        time=reader.time if auto else validation.time,
        own_val=own_val,
        constant=tuple(name for name, why in left_out.items() if why == "constant"),
        notes=describe(schema, left_out, train.x, train.y, task) + notes,
    )


def _test_rows(units: Units, share: float, seed: int) -> Array:
    if units.count < 3:
        raise InputError(
            f"Too few rows: they form only {units.count} groups, times or distinct rows, and "
            "training, validation and test need one each."
        )
    tested = units.held_out(share, stream(seed, "test"))
    if (left := int((~tested).sum())) < MIN_ROWS / 2:
        raise InputError(f"Too few rows: {left} are left to train on. Lower data.test_share.")
    return tested


def _given(
    reader: Reader, schema: Schema, frame: pd.DataFrame, role: str, notes: list[str]
) -> tuple[Part, str]:
    """The user's validation or test rows, and their hash."""
    frame = reader.labelled(frame, f"{role} rows", notes)
    if frame.empty:
        raise InputError(f"No row has a value for the target {schema.target!r}.")
    x = schema.matrix(frame)
    y = labels.target_values(reader.column(frame, schema.target), schema.classes, schema.decimal)
    units = reader.units(frame, reader.copied(frame, schema.columns))
    return Part(x, y, units), reader.digest(frame, schema, units)


def _is_new(train: Part, other: Part, role: str, notes: list[str]) -> Array | None:
    """A mask of the rows of `other` that copy no training row, target and all; None if all."""
    pairs = [*zip(train.x.T, other.x.T, strict=True), (train.y, other.y)]
    unit = copies.copy_units(lambda: ((np.append(*pair), False) for pair in pairs))
    copied = np.isin(unit[len(train.y) :], unit[: len(train.y)])
    if not copied.any():
        return None
    notes.append(
        f"Warning: {copied.sum():,} of your {len(copied):,} {role} rows are copies of training rows."
    )
    return ~copied


def _of_known_classes(part: Part, role: str, schema: Schema, notes: list[str]) -> Part:
    """Without rows of a class that training never sees, whose log loss is undefined."""
    unknown = np.isnan(part.y)
    if 2 * unknown.sum() > len(unknown):
        raise InputError(
            f"Most {role} rows have a value of {schema.target!r} that no training row has. The "
            f"training rows have: {', '.join(map(str, schema.classes[:30]))}."
        )
    if unknown.any():
        notes.append(f"Warning: {unknown.sum():,} {role} rows of unseen classes are not scored.")
    return part.take(~unknown)


def _without_copies(part: Part, notes: list[str]) -> Part:
    """Leave-one-out would train on a row's copy, so one row of each set of copies stays."""
    same = copies.equal_rows([part.units.of_row.astype(np.float64), part.y])
    first = ~pd.Series(same).duplicated().to_numpy()
    if not first.all():
        notes.append(f"Leave-one-out keeps one of each copied row: {(~first).sum():,} dropped.")
    return part.take(first)
