"""Predicting with a stored study's delivered model."""

from __future__ import annotations

import json
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from pipeline.custom import named_again
from pipeline.data.schema import column_names, position_of
from pipeline.errors import InputError
from pipeline.settings.code import Code
from pipeline.study.delivered import Delivered
from pipeline.study.output import check_destination, writing
from pipeline.tracking.read import Record
from pipeline.training import threads

if TYPE_CHECKING:
    import pandas as pd

FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]*(\d[eE][+-]?\d+)?$)")


def as_text(cell: Any) -> Any:
    """Marks text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def delivered(record: Record, codes: Mapping[str, Code] | None = None) -> Delivered:
    """Reads the model's data alone: nothing that the store names is imported or run."""
    if record.selection().config["model"]["kind"] == "function":
        raise InputError(
            f"Study {record.name} tuned your own training function, so it has no model. Train one "
            "with its best settings, which `occam select` and study.params give."
        )
    model = record.read("model/data/occam", Delivered.load)
    return replace(model, recipe=named_again(model.recipe, codes or {}))


def stored_answer(record: Record) -> dict[str, Any]:
    return record.read("answer.json", lambda path: json.loads(path.read_bytes()))


def on_every_core(model: Delivered, *arguments: Any) -> pd.DataFrame:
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
    codes: Mapping[str, Code] | None = None,
    protected: Sequence[Path] = (),
    keep: Sequence[str] = (),
    interval: float | None = None,
) -> dict[str, Any]:
    """Writes the CSV, by default to stdout. Returns the number of `rows` with any `notes`."""
    if destination:
        check_destination(destination)
        with (
            writing(destination, record, source, *protected) as draft,
            draft.open("w", encoding="utf-8", newline="") as out,
        ):
            return write_predictions(delivered(record, codes), source, out, keep, interval)
    with TemporaryFile("w+", encoding="utf-8", newline="") as out:  # a refusal prints no row
        summary = write_predictions(delivered(record, codes), source, out, keep, interval)
        out.seek(0)
        shutil.copyfileobj(out, sys.stdout)
    return summary


def write_predictions(
    model: Delivered, source: Path, out: IO[str], keep: Sequence[str], interval: float | None
) -> dict[str, Any]:
    from pipeline.data.files import read_rows  # pandas is slow to import
    from pipeline.data.notes import Review

    review = Review(model.schema)
    typed: Any = read_rows(source, model.schema, as_typed=True) if keep else repeat(None)
    for rows, cells in zip(read_rows(source, model.schema), typed, strict=bool(keep)):
        first, table = not review.rows, on_every_core(model, rows, interval, review)
        table = with_kept(table, cells, keep) if keep else table
        for name in table.select_dtypes(["object", "str", "category"]):
            table[name] = np.frompyfunc(as_text, 1, 1)(table[name].to_numpy(object))
        table.to_csv(out, index=False, header=first and [*map(as_text, table)], lineterminator="\n")
    return {"rows": review.rows, "notes": review.warn()}
