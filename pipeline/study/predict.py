"""Predicting with a stored study's delivered model."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.custom import named_again
from pipeline.data.dataset import read_rows
from pipeline.settings.code import Code
from pipeline.study.delivered import Delivered
from pipeline.study.output import check_destination, writing
from pipeline.tracking.read import Record

FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$)")

log = logging.getLogger(__name__)


def as_text(cell: Any) -> Any:
    """Marks text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def delivered(record: Record, codes: Mapping[str, Code] | None = None) -> Delivered:
    """Reads the model's data alone: nothing that the store names is imported or run."""
    with record.artifact("model/data/occam") as folder:
        model = Delivered.load(folder)
    return replace(model, recipe=named_again(model.recipe, codes or {}))


def predict_file(
    record: Record,
    source: Path,
    destination: Path | None,
    codes: Mapping[str, Code] | None = None,
    protected: Sequence[Path] = (),
) -> tuple[dict[str, Any], str | None]:
    """The number of `rows` with any `notes`, and the CSV itself if there is no `destination`."""
    if destination:
        check_destination(destination)
    with writing(destination, record, source, *protected) if destination else nullcontext() as out:
        model = delivered(record, codes)
        rows = read_rows(source, model.schema)
        skipped = [
            re.sub(r" \(data\.\w+\)", "", n) for n in rows.attrs["notes"] if n.startswith("Skipped")
        ]
        for note in skipped:
            log.warning("%s", note)
        predictions = model.predict(rows)
        if risky := {c: marked for c in model.schema.classes if (marked := as_text(c)) != c}:
            predictions["prediction"] = predictions["prediction"].replace(risky)
        summary = {"rows": len(predictions), "notes": skipped + predictions.attrs["notes"]}
        return summary, predictions.to_csv(out, index=False)
