"""The trials of several studies as one table. A study may be unfinished."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.api.output import as_text, writing
from pipeline.core.trial import Fit
from pipeline.errors import InputError
from pipeline.reports.tables import curves_frame, differing, result_frame, trials_frame
from pipeline.store.store import Store
from pipeline.tracking.catalog import Entry, entries, find

if TYPE_CHECKING:
    import pandas as pd

FORMATS = (".csv", ".parquet")


def matching(store: Store, names: Sequence[str]) -> list[Entry]:
    """Each study once, or else the latest. A name that no study has may be a pattern, as `a-*`."""
    every = {entry.name: entry for entry in entries(store)[::-1]} if names else {}
    found: dict[str, Entry] = {}
    for name in names:
        alike = [name] if name in every else [other for other in every if fnmatchcase(other, name)]
        for entry in [every[other] for other in alike] or [find(store, name)[0]]:
            found[entry.name] = entry
    return [*found.values()] or [find(store)[0]]


def table(studies: Sequence[Entry], curves: bool) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """With each study's settings. Several are told apart by `study`, and the keys that differ."""
    import pandas as pd

    frames, configs = map(list, zip(*(_frame(entry, curves) for entry in studies), strict=True))
    if len(studies) == 1:
        return frames[0], configs
    whole, pairs = (
        pd.concat(frames, ignore_index=True),
        zip(studies, differing(configs), strict=True),
    )
    about = pd.DataFrame([{"study": entry.name} | settings for entry, settings in pairs])
    about = about.map(lambda value: str(value) if isinstance(value, list | tuple | dict) else value)
    about = about.loc[about.index.repeat([*map(len, frames)])].reset_index(drop=True)
    # The user's own function may have a key of any name.
    whole = whole.rename(columns=lambda key: f"trial.{key}" if key in about else key)
    return pd.concat([about, whole], axis=1), configs


def _frame(entry: Entry, curves: bool) -> tuple[pd.DataFrame, dict[str, Any]]:
    if curves and not entry.is_local:
        raise InputError(
            f"The curves of study {entry.name} are in the store where it ran. Export them there, "
            "or copy its folder under studies/."
        )
    unfinished = entry.is_local and not entry.record()
    fits = [*map(Fit.without_arrays, entry.folder.fits())] if unfinished or curves else []
    if unfinished and entry.header:
        frame, config = trials_frame(fits, None), entry.header.config
    else:
        result = entry.finished().result
        frame, config = result_frame(result), result.settings
        fits = [*result.trials, *fits, *result.path] if curves else []
    return curves_frame(frame, fits) if curves else frame, config


def write(frame: pd.DataFrame, destination: Path, configs: Sequence[dict[str, Any]]) -> None:
    with writing(destination, configs) as path:
        if path.suffix.lower() == ".parquet":
            mixed = [name for name in frame if frame[name].dtype == object]  # as in `none,0.5`
            frame.astype(dict.fromkeys(mixed, "str")).to_parquet(path, index=False)
        else:
            words = frame.select_dtypes(exclude=["number", "bool"]).map(as_text)
            frame.assign(**words).rename(columns=as_text).to_csv(path, index=False)
