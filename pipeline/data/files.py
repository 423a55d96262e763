"""Reading a text, spreadsheet or Parquet file into a frame of its cells."""

import csv
import io
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO, Any

import fsspec
import pandas as pd
from charset_normalizer import from_bytes
from charset_normalizer.utils import iana_name

from pipeline.core.settings.data import MAX_ROWS, TableData
from pipeline.data import layout
from pipeline.data.layout import FOOTER, Hints, find_decimal, tidied
from pipeline.errors import InputError, suggestion
from pipeline.model import cells
from pipeline.model.schema import UNNAMED, Schema, name_key, position_of

MAX_COLUMNS = 10_000
MAX_CELLS = 200_000_000
HEAD_BYTES = 2**22
LONGEST_LINE = 4_000_000
HEAD_LINES = 300
PIECE_CELLS = 2**21  # of rows to predict for, at once

Cells = tuple[pd.DataFrame, str | None]  # with their decimal mark, if it is known
_DAMAGED = (LookupError, csv.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": layout.SPACES}
_QUANTITY = re.compile(r"[+-]?(0|[1-9]\d{0,14}|\d*[.,]\d*|\d[\d.,]*[eE][+-]?\d+)")  # not a code


def read_rows(path: Path, schema: Schema, as_typed: bool = False) -> Iterator[pd.DataFrame]:
    """Every row of a file to predict for, in pieces whose index counts the file's rows."""
    labels = [column.name for column in schema.columns if column.is_spelt]
    written = schema.decimal, labels, schema.encoding, schema.separator
    widths = set()
    for piece in _pieces(path, TableData(), Hints(schema.names, *written, True, as_typed), []):
        widths.add(piece.shape[1] if piece.columns.name == UNNAMED else 0)
        if len(widths) > 1:
            raise InputError(f"The last column of {path} is empty in many rows. Add a header.")
        yield piece


def read_table(path: Path, options: TableData, hints: Hints, notes: list[str]) -> pd.DataFrame:
    (whole,) = _pieces(path, options, hints, notes)
    return whole


def _pieces(
    path: Path, options: TableData, hints: Hints, notes: list[str]
) -> Iterator[pd.DataFrame]:
    """The cells of a Parquet, spreadsheet or text file, which is told by its content.

    A frame's `attrs`, which its columns inherit, give the `decimal` mark and if it was `text`.
    """
    path = path.expanduser()
    if not path.is_file():
        nearby = sorted(f.name for f in (path if path.is_dir() else path.parent).glob("*.*"))
        problem = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}. {suggestion(path.name, nearby) if nearby else ''}")
    encoding, rows = None, 0
    try:
        with _open(path) as stream:
            head = stream.read(HEAD_BYTES)
            stream.seek(0)
            if head.startswith(b"PAR1"):
                pieces = _parquet(stream, options.decimal or hints.decimal, hints)
            elif head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                pieces = iter([_workbook(stream, options, hints, notes)])
            else:
                encoding = options.encoding or _encoding(head, hints.encoding or "cp1252")
                pieces = _text(path, encoding, options, hints, notes)
            for frame, decimal in (piece for piece in pieces if not piece[0].empty):
                frame.attrs, rows = {"decimal": decimal, "text": bool(encoding)}, rows + len(frame)
                yield frame.set_axis(pd.RangeIndex(rows - len(frame), rows))
    except UnicodeError as error:
        fix = "Save it as UTF-8, or sweep with data.encoding=shift_jis, gb18030, cp1250 or another."
        raise InputError(f"Cannot read {path}: {error}. {fix}") from error
    except (ValueError, OSError, EOFError, *_DAMAGED) as error:
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from error
    if not rows:
        raise InputError(f"{path} has no rows of data.")
    if encoding == "cp1252" and not options.encoding:
        notes.append("Read the text as Windows-1252 (data.encoding).")


def _piece_rows(columns: int, hints: Hints) -> int:
    """Rows to read at once. A training table is one piece, up to one row over the size limit."""
    if hints.every_row:
        return max(PIECE_CELLS // (columns + 8), 1)
    return min(MAX_ROWS, MAX_CELLS // columns) + 1


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        limit = f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells"
        raise InputError(f"the table passes the limit of {limit}. Use fewer rows or columns.")


def _open(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".zip":
        return fsspec.filesystem("file").open(path.absolute(), compression="infer")
    with zipfile.ZipFile(path) as archive:  # fsspec would take the first of several files
        names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX|\.DS_Store$", n)]
        if len(names) != 1:
            raise InputError(f"it holds {len(names)} files. Unpack it and name the table.")
        return archive.open(names[0])


def _encoding(head: bytes, legacy: str) -> str:
    """The first encoding that fits. The library's `best` reads short UTF-8 with °C as cp1252."""
    allowed = ["utf_8", "utf_16", iana_name(legacy, strict=False)]
    whole = head if len(head) < HEAD_BYTES else head.rpartition(b"\n")[0]
    fitting = [match.encoding for match in from_bytes(whole, cp_isolation=allowed, threshold=1e9)]
    if not fitting:
        raise UnicodeError(f"it is not text in any of {', '.join(allowed)}")
    return min(fitting, key=allowed.index)


def _parquet(stream: IO[bytes], decimal: str | None, hints: Hints) -> Iterator[Cells]:
    from pyarrow import int64, parquet

    file = parquet.ParquetFile(stream, buffer_size=HEAD_BYTES, pre_buffer=False)
    rows, columns = file.metadata.num_rows, file.metadata.num_columns
    check_size(0 if hints.every_row else rows, columns)
    step = _piece_rows(columns or 1, hints)
    exact = {int64(): pd.Int64Dtype()}.get  # a null would turn long ids into floats
    options = {"split_blocks": True, "types_mapper": exact, "integer_object_nulls": hints.as_typed}
    for piece in file.iter_batches(step) if rows > step else [file.read()]:
        frame = piece.to_pandas(**options)
        yield frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True), decimal


def _workbook(stream: IO[bytes], options: TableData, hints: Hints, notes: list[str]) -> Cells:
    from python_calamine import CalamineError, SheetVisibleEnum

    try:
        book = pd.ExcelFile(stream, engine="calamine")
        sheets = pd.read_excel(book, None, header=None, dtype=object, na_filter=False)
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
        shown = {s.name: s.visible == SheetVisibleEnum.Visible for s in book.book.sheets_metadata}
        # A sheet that describes the columns also names them, but is smaller than the table.
        name = max(sheets, key=lambda name: (shown[name], hits[name], min(sheets[name].size, 200)))
    found = layout.find_layout(heads[name], hints, options.header, options.skip_rows)
    body = sheets[name].iloc[found.start :].reset_index(drop=True)
    check_size(*body.shape)
    typed = [[c if isinstance(c, str) else "" for c in r] for r in body.to_numpy()[:HEAD_LINES]]
    decimal = options.decimal or find_decimal(typed, hints.decimal)
    if len(sheets) > 1:
        notes.append(f"Read the sheet {name!r} (data.sheet picks another).")
    return tidied(body.mask(body == ""), found, hints, notes), decimal


def _text(
    path: Path, encoding: str, options: TableData, hints: Hints, notes: list[str]
) -> Iterator[Cells]:
    with io.TextIOWrapper(_open(path), encoding) as text:
        separator, found, decimal, first = _text_layout(text, options, hints)
        missing, texts = _text_columns(first, found, hints)
        text.seek(0)
        reader = pd.read_csv(
            text,
            sep=r"\s+" if separator == layout.SPACES else separator,
            engine="python" if separator == layout.GAPS else "c",
            names=range(found.width),
            skiprows=found.start,
            chunksize=_piece_rows(found.width, hints),
            skipinitialspace=True,
            skip_blank_lines=found.width > 1,  # in one column, a blank line is a missing value
            decimal="," if decimal == "," and separator != "," else ".",
            dtype="str" if decimal == separator or hints.as_typed else dict.fromkeys(texts, "str"),
            keep_default_na=False,
            na_values=[""] if hints.as_typed else missing,
        )
        read, rows = 0, None
        while (body := _next_piece(reader)) is not None:
            check_size(*body.shape)
            if rows is None and body.iloc[:, found.fields - 1].isna().any():
                with io.TextIOWrapper(_open(path), encoding) as again:
                    rows = _count_rows(again, separator, found, hints)
            kept = body if rows is None else body.iloc[: max(rows - read, 0)]
            read += len(body)
            if len(kept):
                yield tidied(kept, found, hints, notes), decimal


def _next_piece(reader: Iterator[pd.DataFrame]) -> pd.DataFrame | None:
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return next(reader, None)


def _text_layout(
    text: IO[str], options: TableData, hints: Hints
) -> tuple[str, layout.Layout, str | None, list[layout.Record]]:
    """The separator, the layout, the decimal mark and the first records below the header."""
    unfinished = 0  # the length of the line in which the last block ended
    while block := text.read(LONGEST_LINE):
        if unfinished + len(block.partition("\n")[0]) > LONGEST_LINE:
            raise InputError(
                f"it has a line of over {LONGEST_LINE:,} characters, so it is no table."
            )
        unfinished = len(block.rpartition("\n")[2])
    text.seek(0)
    lines = text.readlines(HEAD_BYTES // 8)[:HEAD_LINES]
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    if any(re.match(r"(?i)@(relation|attribute)\s", line) for line in lines):
        raise InputError("it is an ARFF file. Save it as CSV, with a header.")
    separator = options.separator or layout.find_separator(lines[options.skip_rows :], hints)
    separator = _SEPARATORS.get(separator, separator)
    if len(separator) != 1 and separator != layout.GAPS:
        raise InputError(f"data.separator is one character, tab or space, not {separator!r}.")
    records = layout.records(lines, separator)
    found = layout.find_layout(records, hints, options.header, options.skip_rows)
    check_size(0, found.width)
    first, decimal = records[found.start :], "." if separator == "," else hints.decimal
    if separator == ";" and any(re.search(r"\d,\d", "|".join(record)) for record in first):
        decimal = ","  # the reason why spreadsheets write semicolons
    return separator, found, options.decimal or find_decimal(first, decimal), first


def _text_columns(
    first: Sequence[layout.Record], found: layout.Layout, hints: Hints
) -> tuple[dict[Any, list[str]], list[int]]:
    """Each column's words for missing, and the columns of codes or labels, to keep as text."""
    keys = {name_key(name) for name in hints.verbatim if name}
    labels = {p for p, name in enumerate(found.names or ()) if name_key(name) in keys}
    labels |= {int(key) % found.width for key in keys if re.fullmatch(r"-?\d+", key)}
    missing, texts = dict.fromkeys(range(found.width), cells.COMMON_MISSING), []
    for position, column in enumerate(zip_longest(*first, fillvalue="")):
        filled = set(column).difference(cells.COMMON_MISSING)
        postal = all(len(cell) == 5 and cell.isdecimal() for cell in filled)  # 00501 may come later
        numbers = all(map(_QUANTITY.fullmatch, filled)) and not postal
        if position in labels or (keys and hints.every_row and not found.names):
            numbers, missing[position] = numbers and "," in "".join(column), [""]
        texts += [] if numbers else [position]
    return missing, texts


def _count_rows(text: IO[str], separator: str, found: layout.Layout, hints: Hints) -> int:
    """The number of records up to the last that is not blank. Refuses one that lacks fields."""
    rows, short = 0, []
    for number, record in enumerate(islice(layout.split(text, separator), found.start, None), 1):
        rows = number if record else rows
        if len(record) < found.fields and (content := "".join(record).strip()):
            footer = not hints.every_row and FOOTER.fullmatch(cells.plain(record[0] or content))
            short += [] if footer else [number]
    # Delimited training rows may omit their last empty cells, so only a cut-off end is refused.
    if short and (hints.every_row or separator in (layout.SPACES, layout.GAPS) or short == [rows]):
        line = f"line {found.start + short[0]} has fewer than {found.fields} fields"
        raise InputError(f"{line}. Complete it, with NA in empty cells and quotes around spaces.")
    return rows
