"""The cells below a header, tidied into a table."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import pandas as pd

from pipeline.data import cells, layout

_FOOTER = re.compile(
    r"((grand )?totals?|sum|average|mean):?|```|\x1a|(# |source:|notes?:|\(\d+ rows).*"
)


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame  # its columns are 0, 1, ... if the file has no header
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None  # the decimal mark, if it is known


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
    for texts, own in zip(marked, proven, strict=True):
        for text in [] if own else texts:
            cells.refuse_two_readings(text, "it has decimal points and decimal commas, and")
    return None


def tidied(
    body: pd.DataFrame, found: layout.Layout, known: Sequence[str], decimal: str | None
) -> Table:
    """`body` under its names, without empty rows, unnamed empty columns and footers."""
    notes = []
    if found.top:
        notes.append(f"Skipped {found.top} line(s) above the table (data.skip_rows).")
    if found.units:
        notes.append("Skipped the row of units below the header.")
    if found.names is None:
        notes.append("Found no header, so the columns are named 0, 1, ... (data.header).")
    present = body.notna()
    rows = present.any(axis=1)
    rows = rows[::-1].cummax()[::-1] if found.width == 1 else rows
    body = body if rows.all() else body[rows]
    while len(body) > 1 and _is_footer(body):
        notes.append(f"Skipped the last row, {body.iloc[-1].dropna().iloc[0]!r}, as a footer.")
        body = body.iloc[:-1]
    names = [*(found.names or []), *[""] * found.width][: found.width]
    kept = [position for position, used in enumerate(present.any()) if used or names[position]]
    if found.names is None and kept:  # gaps keep their places, as columns go by position
        kept = list(range(found.width if found.width <= len(known) else kept[-1] + 1))
    labels = [names[position] or f"Unnamed: {position}" for position in kept]
    body = body.iloc[:, kept].reset_index(drop=True).infer_objects()
    return Table(body.set_axis(labels if found.names else range(len(kept)), axis=1), notes, decimal)


def _is_footer(body: pd.DataFrame) -> bool:
    last = body.iloc[-1].dropna()
    if last.empty or not _FOOTER.fullmatch(cells.plain(str(last.iloc[0]))):
        return False
    words = sum(not cells.readings(cells.plain(str(cell)))[0] for cell in last)
    column = body[last.index[0]]
    alone = len(last) == 1 or words == 1
    return alone and bool((column == last.iloc[0]).sum() == 1)
