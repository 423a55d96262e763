"""Predicting with a stored study's delivered model."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Sequence
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from pipeline.api.output import as_text, check_destination, writing
from pipeline.core.settings.code import Code
from pipeline.errors import InputError
from pipeline.learners.training import threads
from pipeline.model.model import Model
from pipeline.model.schema import column_names, position_of
from pipeline.store.record import Record

if TYPE_CHECKING:
    import pandas as pd


def on_every_core(model: Model, *arguments: Any) -> pd.DataFrame:
    """`model.predict`, whose bits do not depend on the number of cores."""
    from pipeline.executors.resources import available_cores

    with threads.using(available_cores()):
        return model.predict(*arguments)


def with_kept(predictions: pd.DataFrame, rows: pd.DataFrame, keep: Sequence[Any]) -> pd.DataFrame:
    """`predictions` after the columns of `rows` that `keep` names, by name or position."""
    index = [name for name in rows.index.names if name in keep and name not in rows.columns]
    rows = rows.reset_index(index) if index else rows
    names = column_names(rows)
    places = dict.fromkeys(position_of(str(typed), names, "keep", "column") for typed in keep)
    for start, place in enumerate(places):
        if (name := rows.columns[place]) in predictions:
            raise InputError(f"keep: the output has its own column {name!r}. Rename yours.")
        predictions.insert(start, name, rows.iloc[:, place].array)
    return predictions


def predict_file(
    record: Record,
    source: Path,
    destination: Path | None,
    code: Code | None = None,
    protected: Sequence[Path] = (),
    keep: Sequence[str] = (),
    interval: float | None = None,
) -> dict[str, Any]:
    """Writes the CSV, by default to stdout. Returns the number of `rows` with any `notes`."""
    if destination:
        check_destination(destination)
        with (
            writing(destination, [record.result.settings], source, *protected) as draft,
            draft.open("w", encoding="utf-8", newline="") as out,
        ):
            return write_predictions(record.model(code), source, out, keep, interval)
    with TemporaryFile("w+", encoding="utf-8", newline="") as out:  # a refusal prints no row
        summary = write_predictions(record.model(code), source, out, keep, interval)
        out.seek(0)
        shutil.copyfileobj(out, sys.stdout)
    return summary


def write_predictions(
    model: Model, source: Path, out: IO[str], keep: Sequence[str], interval: float | None
) -> dict[str, Any]:
    from pipeline.data.files import read_rows  # pandas is slow to import
    from pipeline.model.review import Review

    review = Review(model.schema)
    typed: Any = read_rows(source, model.schema, as_typed=True) if keep else repeat(None)
    for rows, cells in zip(read_rows(source, model.schema), typed, strict=bool(keep)):
        first, table = not review.rows, on_every_core(model, rows, interval, review)
        table = with_kept(table, cells, keep) if keep else table
        for name in table.select_dtypes(["object", "str", "category"]):
            table[name] = np.frompyfunc(as_text, 1, 1)(table[name].to_numpy(object))
        table.to_csv(out, index=False, header=first and [*map(as_text, table)], lineterminator="\n")
    return {"rows": review.rows, "notes": review.warn()}
