"""Stored studies as lists and tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.settings.check import check, flatten
from pipeline.settings.space import Choice, Interval
from pipeline.study.identity import AFTERWARDS, decisive
from pipeline.study.output import check_destination, writing
from pipeline.study.predict import as_text, stored_answer
from pipeline.tracking import fields, view
from pipeline.tracking.read import Record, records
from pipeline.tracking.store import FORMAT, Store

if TYPE_CHECKING:
    import pandas as pd

FORMATS = (".csv", ".parquet")


def pages(record: Record) -> dict[str, str]:
    """The links to a study in MLflow's UI, relative to its server."""
    view.ensure_view(record)
    selection = record.find_selection()
    return view.links(record, selection.run_id if selection else None)


def studies(store: Store) -> list[dict[str, Any]]:
    """A summary of each study, the latest first. Each costs a run or two, however large it is."""
    return [_summary(record) for record in records(store)] if store.exists() else []


def _summary(record: Record) -> dict[str, Any]:
    swept = datetime.fromtimestamp(record.swept).astimezone()
    summary = {"study": record.name, "swept": swept.isoformat(timespec="seconds")}
    if int(record.experiment.tags[fields.FORMAT]) > FORMAT:
        return summary | {"status": "needs a newer Occam", "trials": None}
    selection, last = record.find_selection(), record.last_trial()
    trials = int(last.data.tags[fields.TRIAL]) + 1 if last else 0
    if selection is None:
        return summary | {"status": "unfinished", "trials": trials}
    metrics = selection.metrics
    return summary | {
        "status": "unfinished" if trials > selection.trials else "finished",
        "trials": max(trials, selection.trials),
        "model": selection.config["model"]["kind"],
        "lam": metrics.get("best/lam"),
        **{key: metrics[f"best/{key}"] for key in view.ERRORS},
    }


def compare(chosen: Sequence[Record]) -> dict[str, Any]:
    """Each study's answer, with `settings`: those in which the studies differ."""
    selections = [record.selection() for record in chosen]
    configs = [dict(flatten(_comparable(selection.config))) for selection in selections]
    differing = _differing(configs)
    answers = []
    for record, config in zip(chosen, configs, strict=True):
        answer = stored_answer(record)
        settings = {key: config.get(key) for key in differing}
        answers.append(answer | {"study": record.name, "settings": settings})
    return {"studies": answers, "same_data": len({s.fingerprint for s in selections}) == 1}


def _comparable(config: Mapping[str, Any]) -> dict[str, Any]:
    """What affects results, with the table's file for a name and each dimension in one line."""
    space = {
        key: str(check(Choice if "values" in given else Interval, given))
        for key, given in config["space"].items()
    }
    afterwards = {key: config.get(key) for key in (*AFTERWARDS, "device")}
    return decisive(config) | afterwards | {"data": config["data"], "space": space}


def _differing(configs: Sequence[Mapping[str, Any]]) -> list[str]:
    """Where a group's kind differs, that stands for the keys that only some of the kinds have."""
    every = sorted({key for config in configs for key in config})
    keys = [key for key in every if any(c.get(key) != configs[0].get(key) for c in configs)]
    changed = {key.removesuffix(".kind") for key in keys if key.endswith(".kind")}
    changed |= {"space"} if changed & {"model", "regularizer"} else set()
    keys = [k for k in keys if k.partition(".")[0] not in changed or all(k in c for c in configs)]
    return sorted(keys, key=lambda key: (not key.endswith(".kind"), key.startswith("space.")))


def trials_frame(record: Record) -> pd.DataFrame:
    """A row for each trial: `trial`, `status`, `winner`, `stage`, its params and errors.

    A param that shares its name with another column is called `space.<name>`.
    """
    import pandas as pd

    selection, rows = record.find_selection(), []
    for fit in [*record.fits(), *(record.path(selection) if selection else ())]:
        score, number = fit.score, fit.score.trial.number
        won = selection is not None and number == selection.winner
        about = {"trial": number, "status": score.status, "winner": won}
        about["stage"] = "search" if score.trial.like is None else "path"
        results: dict[str, Any] = {key: fit.metrics.get(key, float("nan")) for key in view.ERRORS}
        for key in ("E_val_se", "step"):
            results[key] = getattr(score, key) if fit.metrics else float("nan")
        results |= sorted(fit.flat_metrics().items())
        params = {
            f"space.{key}" if key in about or key in results else key: value
            for key, value in score.trial.params.items()
        }
        rows.append(about | params | results)
    empty = ["trial", "status", "winner", "stage", *view.ERRORS]
    return pd.DataFrame(rows, columns=None if rows else empty)


def export(record: Record, destination: Path) -> int:
    """Write the trials and the λ path as CSV or Parquet, and return the number of trials."""
    check_destination(destination, FORMATS)
    frame = trials_frame(record)
    with writing(destination, record) as path:
        if path.suffix.lower() == ".parquet":
            mixed = [name for name in frame if frame[name].dtype == object]  # as in `none,0.5`
            frame.astype(dict.fromkeys(mixed, "str")).to_parquet(path, index=False)
        else:
            frame.rename(columns=as_text).map(as_text).to_csv(path, index=False)
    return int((frame["stage"] == "search").sum())
