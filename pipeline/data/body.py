"""The cells below a header, tidied into a table."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import pandas as pd

from pipeline.data import layout
from pipeline.errors import InputError
from pipeline.model import cells
from pipeline.model.schema import UNNAMED

FOOTER = re.compile(
    r"((grand )?totals?|sum|average|mean):?|```|\x1a|(# |source:|notes?:|\(\d+ rows).*"
)


def find_decimal(body: Sequence[layout.Record], usual: str | None) -> str | None:
    """The one mark that the first records prove, `usual` if they prove none, None if both."""
    rows = body[: max(20_000 // len(body[0] or " "), 10)] if body else []
    marked = [
        [cells.plain(cell) for cell in column if "." in cell or "," in cell]
        for column in zip_longest(*rows, fillvalue="")
    ]
    proven = [cells.decimal_marks(texts) for texts in marked]
    marks = set[str]().union(*proven)
    if len(marks) < 2:
        return marks.pop() if marks else usual
    for texts, found in zip(marked, proven, strict=True):
        for text in [] if found else texts:
            cells.refuse_two_readings(text, "it has decimal points and decimal commas, and")
    return None


def tidied(
    body: pd.DataFrame, found: layout.Layout, hints: layout.Hints, notes: list[str]
) -> pd.DataFrame:
    """`body` under its names, without unnamed empty columns, empty rows and footers."""
    if found.top:
        notes.append(f"Skipped {found.top} line(s) above the table (data.skip_rows).")
    if found.units:
        notes.append("Skipped the row of units below the header.")
    present = body.notna()
    names = [*(found.names or []), *[""] * found.width][: found.width]
    kept = [position for position, used in enumerate(present.any()) if used or names[position]]
    labels: Any = [names[position] or f"Unnamed: {position}" for position in kept]
    if found.names is None:  # empty columns keep their places, as columns go by position
        notes.append("Found no header, so the columns are named 0, 1, ... (data.header).")
        width = found.width if found.width <= len(hints.names) else max(kept, default=0) + 1
        kept, labels = list(range(width)), pd.RangeIndex(width, name=UNNAMED)
    filled = present.any(axis=1) | hints.every_row
    body = (body if filled.all() else body[filled].reset_index(drop=True)).iloc[:, kept]
    while len(body) > 1 and not hints.every_row and _is_footer(body):
        notes.append(f"Skipped the last row, {body.iloc[-1].dropna().iloc[0]!r}, as a footer.")
        body = body.iloc[:-1]
    alike = body[body.iloc[:, 0] == labels[0]]
    if found.names and len(kept) > 1 and (again := (alike == labels).all(axis=1)).any():
        raise InputError(f"data row {alike.index[again][0] + 1} repeats the header. Remove it.")
    return (body if hints.as_typed else body.infer_objects()).set_axis(labels, axis=1)


def _is_footer(body: pd.DataFrame) -> bool:
    """Whether the last row holds one word, such as Total, that its column has nowhere else."""
    last = body.iloc[-1].dropna()
    if last.empty or not FOOTER.fullmatch(cells.plain(str(last.iloc[0]))):
        return False
    words = sum(not cells.readings(cells.plain(str(cell)))[0] for cell in last)
    return (words == 1 or len(last) == 1) and bool((body[last.index[0]] == last.iloc[0]).sum() == 1)
