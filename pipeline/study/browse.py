"""Stored studies as lists and tables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.errors import OccamError, StoreError
from pipeline.reports.text import description, number
from pipeline.selection.answer import Answer
from pipeline.selection.rules import candidates, choose
from pipeline.settings.check import check, flatten
from pipeline.settings.space import Choice, Interval
from pipeline.study.identity import AFTERWARDS, decisive
from pipeline.study.output import check_destination, writing
from pipeline.study.predict import as_text, stored_answer
from pipeline.study.select import select
from pipeline.tracking import fields, view
from pipeline.tracking.description import describe
from pipeline.tracking.read import Record, records
from pipeline.tracking.store import FORMAT, Store, check_format, slug
from pipeline.trial import ERRORS, Fit

if TYPE_CHECKING:
    import pandas as pd

FORMATS = (".csv", ".parquet")


def pages(record: Record) -> dict[str, str]:
    """The links to a study in MLflow's UI, relative to its server."""
    if view.VIEW + view.WINNER not in record.experiment.tags:  # an earlier release left it so
        fits = record.fits()
        with suppress(StoreError):  # which may be read-only
            view.save_views(record, sorted({k for f in fits for k in f.score.trial.params}), fits)
    selection = record.find_selection()
    return view.links(record, selection.run_id if selection else None)


def show_progress(record: Record, swept: Sequence[str], fits: Sequence[Fit], trials: int) -> None:
    view.save_views(record, swept, fits)
    text = "No trial has a result yet."
    if scores := candidates(fit.score for fit in fits):
        best = choose(scores, "min")
        text = f"The best so far is #{best.trial.number}, with E_val {number(best.E_val)}."
    describe(record, f"{len(fits):,} of {trials:,} trials done", view.links(record), text)


def show_result(record: Record, answer: Answer, store: Store) -> None:
    status = f"Finished, E_val {number(answer.best.metrics['E_val'])}"
    describe(record, status, pages(record), description(answer, store))
    record.tag({fields.FOLDER: slug(str(store.folder))})


def refresh(store: Store) -> None:
    """The commands in a description name the store's folder, which may have moved since."""
    for record in () if store.shared else records(store):
        tags = record.experiment.tags
        if tags.get(fields.FOLDER) != slug(str(store.folder)) and not tags.get(fields.WRITER):
            with suppress(OccamError):
                check_format(int(tags[fields.FORMAT]), record.name)
                show_result(record, select(record), store)


def studies(store: Store) -> list[dict[str, Any]]:
    """A summary of each study, the latest first. Each costs a run or two, however large it is."""
    return [_summary(record) for record in records(store)] if store.exists() else []


def _summary(record: Record) -> dict[str, Any]:
    swept = datetime.fromtimestamp(record.swept).astimezone()
    summary: dict[str, Any] = {"study": record.name, "swept": swept.isoformat(timespec="seconds")}
    note = fields.tagged(record.experiment.tags, fields.USER_NOTE)
    summary |= {"tags": record.labels, "note": note or None}
    if int(record.experiment.tags[fields.FORMAT]) > FORMAT:
        return summary | {"status": "needs a newer Occam", "trials": None}
    selection, last = record.find_selection(), record.last_trial()
    trials = int(last.data.tags[fields.TRIAL]) + 1 if last else 0
    if selection is None:
        return summary | {"status": "unfinished", "trials": trials}
    metrics, metric = selection.metrics, None
    if selection.config.get("metric", {}).get("kind", "loss") != "loss":
        with suppress(OccamError):  # one damaged study must not hide the others
            metric = stored_answer(record).get("metric")
    return summary | {
        "status": "unfinished" if trials > selection.trials else "finished",
        "trials": max(trials, selection.trials),
        "model": selection.config["model"]["kind"],
        "metric": metric,
        "lam": metrics.get("best/lam"),
        **{key: metrics.get(f"best/{key}") for key in ERRORS},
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
    """A row for each trial: `trial`, `status`, `winner`, `stage`, its params and its results.

    A param that shares its name with another column is called `space.<name>`, and a metric
    `returned.<name>`.
    """
    import pandas as pd

    selection = record.find_selection()
    fits = [*record.fits(), *(record.path(selection) if selection else ())]
    scores = [fit.score for fit in fits]
    about = {
        "trial": [score.trial.number for score in scores],
        "status": [score.status for score in scores],
        "winner": [bool(selection and s.trial.number == selection.winner) for s in scores],
        "stage": ["search" if score.trial.like is None else "path" for score in scores],
    }
    results: dict[str, list[Any]] = {
        key: [fit.metrics.get(key, math.nan) for fit in fits] for key in ERRORS
    }
    for key in "E_val_se", "step":
        results[key] = [getattr(fit.score, key) if fit.metrics else math.nan for fit in fits]
    if any(score.metric is not None for score in scores):
        results["score"] = [math.nan if s.metric is None else s.metric for s in scores]
    results["seconds"] = [fit.seconds for fit in fits]
    if any(score.cause for score in scores):
        results["cause"] = [score.cause or None for score in scores]
    metrics = [fit.flat_metrics() | fit.remarks for fit in fits]
    for key in sorted({key for row in metrics for key in row} - set(ERRORS)):
        name = f"returned.{key}" if key in about | results else key
        results[name] = [row.get(key, math.nan) for row in metrics]
    params = {
        f"space.{key}" if key in about | results else key: [s.trial.params.get(key) for s in scores]
        for key in sorted({key for score in scores for key in score.trial.params})
    }
    return pd.DataFrame(about | params | results)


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
