"""What an experiment delivers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from pipeline.reports import text

Row = dict[str, Any]
MOST_SHOWN = 40


@dataclass(frozen=True)
class Table:
    """Beside a column `x`, `x_se` is its standard error and `x_published` the published value."""

    title: str
    keys: tuple[str, ...]  # the columns that tell the rows apart
    rows: list[Row]

    @property
    def shown(self) -> list[Row]:
        """Of a long table, the rows with a published value, or else an even sample."""
        if len(self.rows) <= MOST_SHOWN:
            return self.rows
        published = [key for key in self.rows[0] if key.endswith("_published")]
        known = [row for row in self.rows if any(row[key] is not None for key in published)]
        return known or self.rows[:: -(-len(self.rows) // MOST_SHOWN)]

    def text(self) -> str:
        shown = self.shown
        filled = [key for key in shown[0] if any(row[key] is not None for row in shown)]
        columns = [key for key in filled if not key.endswith("_se")]
        header = ["published" if key.endswith("_published") else key for key in columns]
        cells = [[text.plus_minus(row[k], row.get(f"{k}_se")) for k in columns] for row in shown]
        lines = [self.title, text.table([header, *cells], "  ")]
        if len(shown) < len(self.rows):
            lines.append(f"  These are {len(shown)} of {len(self.rows):,} rows; --json prints all.")
        return "\n".join(lines)


@dataclass(frozen=True)
class Result:
    tables: dict[str, Table]  # the main one is "rows"
    figures: Mapping[str, Callable[[], Figure]]  # by file name; each draws when it is called
    notes: Sequence[str] = ()
