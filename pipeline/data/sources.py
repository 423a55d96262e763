"""The frames behind a table's settings: files, DataFrames, or scikit-learn's."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pipeline.data.body import Table
from pipeline.data.files import check_size, read_table
from pipeline.data.layout import Hints
from pipeline.data.schema import column_names, with_index
from pipeline.errors import InputError
from pipeline.settings.data import BundledData, TableData, Validation, listed

_SUFFIXES = re.compile(r"(\.[a-z]\w{0,6})?(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


def bundled(data: BundledData) -> tuple[TableData, dict[str, pd.DataFrame]]:
    """A scikit-learn set as its loader gives it, with the settings that read it."""
    from sklearn import datasets

    frame = getattr(datasets, f"load_{data.name}")(as_frame=True).frame
    settings = TableData(
        path=data.name,
        target="target",
        task="regression" if data.name == "diabetes" else "multiclass",
        test_share=data.test_share,
        numeric=tuple(frame.columns[:-1]),
    )
    return settings, {"data": frame}


def label(data: TableData) -> str:
    """The file's name without its extensions, in letters that are safe anywhere."""
    name = unicodedata.normalize("NFKD", _SUFFIXES.sub("", Path(data.path or "").name, count=1))
    words = re.findall(r"\w+", name.encode("ascii", "ignore").decode().lower())
    return "-".join(words)[:40].strip("-") or "table"


def tables(
    data: TableData, validation: Validation, frames: Mapping[str, pd.DataFrame]
) -> dict[str, Table]:
    """The table of each role that is given: data, val, test. The first gets distinct names."""
    if data.path is None and "data" not in frames:
        raise InputError("data=table needs a file. Add data.path=FILE and data.target=COLUMN.")
    found: dict[str, Table] = {}
    verbatim = [*filter(None, (data.target, validation.group)), *listed(data.categorical)]
    hints = Hints([data.target] if data.target else [], data.decimal, verbatim=verbatim)
    for role, path in {"data": data.path, "val": data.val_path, "test": data.test_path}.items():
        if role in frames:
            check_size(*frames[role].shape)
            frame = with_index(frames[role]).reset_index(drop=True)
            index = column_names(frame)[: frame.shape[1] - frames[role].shape[1]]
            found[role] = Table(frame, decimal=data.decimal, index=tuple(index))
        elif path is not None:
            found[role] = read_table(Path(path), data, hints)
        if role == "data":
            table, names = found[role], column_names(found[role].frame)
            hints = replace(hints, names=names, decimal=table.decimal)
            found[role] = replace(table, frame=table.frame.set_axis(names, axis=1))
    return found
