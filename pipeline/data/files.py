"""A file, as people save it, to a frame of its cells."""

from __future__ import annotations

import bz2
import csv
import gzip
import io
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import pandas as pd
from charset_normalizer import from_bytes
from charset_normalizer.utils import iana_name

from pipeline.data import cells, layout
from pipeline.data.body import Table, find_decimal, tidied
from pipeline.data.schema import position_of
from pipeline.errors import InputError, suggestion
from pipeline.settings.data import MAX_ROWS, TableData

MAX_COLUMNS = 10_000
MAX_CELLS = 200_000_000
HEAD_BYTES = 2**22
HEAD_LINES = 300

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED = (LookupError, csv.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": layout.SPACES}
_PARSER_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "#N/A"]


@dataclass(frozen=True)
class Hints:
    """What is known of the table from elsewhere. Unlike settings, these yield to the file."""

    names: Sequence[str] = ()
    decimal: str | None = None
    encoding: str | None = None
    separator: str | None = None


def read_table(path: Path, options: TableData, hints: Hints) -> Table:
    """The cells of a Parquet, spreadsheet or text file, which is told by its content."""
    path = path.expanduser()
    if not path.is_file():
        folder = path if path.is_dir() else path.parent
        nearby = sorted(f.name for f in folder.iterdir() if f.is_file()) if folder.is_dir() else []
        problem = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. {suggestion(path.name, nearby) if nearby else ''}")
    try:
        with _opened(path) as stream:
            head = stream.read(HEAD_BYTES)
            stream.seek(0)
            if head.startswith(b"PAR1"):
                table = _parquet(stream, options)
            elif head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                table = _workbook(stream, options, hints)
            else:
                encoding = options.encoding or _encoding(head, hints.encoding)
                with io.TextIOWrapper(stream, encoding) as text:
                    table = _text(text, options, hints)
                if encoding == "cp1252" and not options.encoding:
                    table.notes.append("Read the text as Windows-1252 (data.encoding).")
    except UnicodeError as error:
        raise InputError(
            f"Cannot read {path}: {error}. Save it as UTF-8, or name its encoding, as in "
            "data.encoding=cp1252."
        ) from error
    except (ValueError, OSError, EOFError, *_DAMAGED) as error:
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from error
    if table.frame.empty:
        raise InputError(f"{path} has no rows of data.")
    return replace(table, frame=cells.settled(table.frame, table.decimal))


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"the table passes the limit of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns or "
            f"{MAX_CELLS:,} cells. Use a sample of its rows, or fewer columns."
        )


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX|\.DS_Store$", n)]
            if len(names) != 1:
                raise InputError(f"it holds {len(names)} files. Unpack it and name the table.")
            with archive.open(names[0]) as member:
                yield member
    else:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
            yield stream


def _parquet(stream: IO[bytes], options: TableData) -> Table:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream)
    check_size(file.metadata.num_rows, file.metadata.num_columns)
    frame = file.read().to_pandas(split_blocks=True, self_destruct=True)
    return Table(frame, decimal=options.decimal)


def _workbook(stream: IO[bytes], options: TableData, hints: Hints) -> Table:
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(
            stream, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be opened ({error}).") from error
    heads = {
        name: [[str(cell).strip() for cell in row] for row in sheet.head(HEAD_LINES).to_numpy()]
        for name, sheet in sheets.items()
    }
    if options.sheet is not None:
        name = list(sheets)[position_of(options.sheet, list(sheets), "data.sheet", "sheet")]
    else:
        hits = {name: layout.best_match(head, hints.names) for name, head in heads.items()}
        # A sheet that describes the columns holds one name a row; the table is the larger.
        name = max(sheets, key=lambda name: (hits[name], min(sheets[name].size, 200)))
    found = layout.find_layout(heads[name], hints.names, options.header, options.skip_rows)
    body = sheets[name].iloc[found.start :]
    check_size(*body.shape)
    typed = [[c if isinstance(c, str) else "" for c in r] for r in body.to_numpy()[:HEAD_LINES]]
    decimal = options.decimal or find_decimal(typed, hints.decimal)
    table = tidied(body.mask(body == ""), found, hints.names, decimal)
    if len(sheets) > 1:
        table.notes.append(f"Read the sheet {name!r} (data.sheet picks another).")
    return table


def _text(text: IO[str], options: TableData, hints: Hints) -> Table:
    lines = text.readlines(HEAD_BYTES // 8)[:HEAD_LINES]
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    separator = options.separator or layout.find_separator(
        lines[options.skip_rows :], hints.names, options.decimal or hints.decimal, hints.separator
    )
    separator = _SEPARATORS.get(separator, separator)
    if len(separator) != 1 and separator != layout.GAPS:
        raise InputError(f"data.separator is one character, tab or space, not {separator!r}.")
    records = layout.records(lines, separator)
    found = layout.find_layout(records, hints.names, options.header, options.skip_rows)
    check_size(0, found.width)
    typed, decimal = records[found.start :], hints.decimal
    if separator == ",":
        decimal = "."
    elif separator == ";" and any(re.search(r"\d,\d", "|".join(record)) for record in typed):
        decimal = ","  # the reason why spreadsheets write semicolons
    decimal = options.decimal or find_decimal(typed, decimal)
    aligned = separator in (layout.SPACES, layout.GAPS)

    def parse(missing: list[str]) -> pd.DataFrame:
        text.seek(0)
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                text,
                sep=r"\s+" if separator == layout.SPACES else separator,
                engine="python" if separator == layout.GAPS else "c",
                names=range(found.width),
                skiprows=found.start,
                nrows=min(MAX_ROWS, MAX_CELLS // found.width) + 1,
                skipinitialspace=True,
                skip_blank_lines=found.width > 1,  # in one column, a blank line is a missing value
                decimal="," if decimal == "," and separator != "," else ".",
                dtype="str" if decimal == separator else None,
                keep_default_na=False,
                na_values=missing,
            )

    body = parse(_PARSER_MISSING)
    check_size(*body.shape)
    if (aligned and body.iloc[:, -1].isna().any()) or body.isna().all(axis=1).any():
        empty = parse([""]).isna()  # tells a cell that is absent from one that says NA
        short = empty.iloc[:, -1] & ~empty.iloc[:, min(1, found.width - 1)]
        if aligned and short.any():
            raise InputError(
                f"data row {short.argmax() + 1} has fewer than {found.width} fields, and spaces "
                "do not show which are missing. Write NA in empty cells, and quote names and "
                "values that hold spaces, or save the table as CSV."
            )
        body = body.mask(body.isna() & ~empty & body.isna().all(axis=1).to_numpy()[:, None], "NA")
    return tidied(body, found, hints.names, decimal)


def _encoding(head: bytes, legacy: str | None) -> str:
    """The first that fits. Statistics would take a short UTF-8 file for Windows-1252."""
    allowed = ["utf_8", "utf_16", iana_name(legacy or "cp1252", strict=False)]
    whole = head if len(head) < HEAD_BYTES else head[: head.rfind(b"\n") // 2 * 2]
    fitting = [match.encoding for match in from_bytes(whole, cp_isolation=allowed, threshold=1e9)]
    if not fitting:
        raise UnicodeError(f"it is not text in any of {', '.join(allowed)}")
    return min(fitting, key=allowed.index)
