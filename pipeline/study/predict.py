"""Predicting with a stored study's delivered model."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.custom import named_again
from pipeline.data.dataset import read_rows
from pipeline.errors import InputError
from pipeline.settings.code import Code
from pipeline.study.delivered import Delivered
from pipeline.tracking.read import Record

FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$)")


def as_text(cell: Any) -> Any:
    """Marks text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def delivered(record: Record, codes: Mapping[str, Code] | None = None) -> Delivered:
    """Reads the model's data alone: nothing that the store names is imported or run."""
    with record.artifact("model/data/occam") as folder:
        model = Delivered.load(folder)
    return replace(model, recipe=named_again(model.recipe, codes or {}))


def predict_file(
    record: Record, source: Path, destination: Path | None, codes: Mapping[str, Code] | None = None
) -> tuple[int, str | None]:
    """The number of rows predicted, and the CSV itself if there is no `destination`."""
    if destination and destination.resolve() == source.resolve():
        raise InputError(f"-o {destination} would overwrite the input. Give another file.")
    if destination and not destination.parent.is_dir():
        raise InputError(f"The folder {destination.parent} does not exist. Create it, or fix -o.")
    model = delivered(record, codes)
    predictions = model.predict(read_rows(source, model.schema))
    risky = {c: marked for c in model.schema.classes if (marked := as_text(c)) != c}
    if risky:
        predictions["prediction"] = predictions["prediction"].replace(risky)
    return len(predictions), predictions.to_csv(destination, index=False)
