"""Predicting with a stored study's delivered model."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.custom import named_again
from pipeline.settings.code import Code
from pipeline.study.delivered import Delivered
from pipeline.study.output import check_destination, writing
from pipeline.tracking.read import Record

FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$)")


def as_text(cell: Any) -> Any:
    """Marks text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def delivered(record: Record, codes: Mapping[str, Code] | None = None) -> Delivered:
    """Reads the model's data alone: nothing that the store names is imported or run."""
    model = record.read("model/data/occam", Delivered.load)
    return replace(model, recipe=named_again(model.recipe, codes or {}))


def stored_answer(record: Record) -> dict[str, Any]:
    return record.read("answer.json", lambda path: json.loads(path.read_bytes()))


def predict_file(
    record: Record,
    source: Path,
    destination: Path | None,
    codes: Mapping[str, Code] | None = None,
    protected: Sequence[Path] = (),
) -> tuple[dict[str, Any], str | None]:
    """The number of `rows` with any `notes`, and the CSV itself if there is no `destination`."""
    from pipeline.data.files import read_rows  # pandas takes half a second to import

    if destination:
        check_destination(destination)
    with writing(destination, record, source, *protected) if destination else nullcontext() as out:
        model = delivered(record, codes)
        predictions = model.predict(read_rows(source, model.schema))
        if risky := {c: marked for c in model.schema.classes if (marked := as_text(c)) != c}:
            predictions["prediction"] = predictions["prediction"].replace(risky)
        summary = {"rows": len(predictions), "notes": predictions.attrs["notes"]}
        return summary, predictions.to_csv(out, index=False)
