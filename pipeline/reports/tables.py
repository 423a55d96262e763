"""Results as rows: one for each study, or for each trial."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pipeline.core.result import Result
from pipeline.core.settings.check import flatten
from pipeline.core.settings.identity import AFTERWARDS, decisive
from pipeline.core.trial import ERRORS, Fit
from pipeline.selection.answer import answer, to_json

if TYPE_CHECKING:
    import pandas as pd


def summary(result: Result) -> dict[str, Any]:
    """What `occam studies` lists of a finished study."""
    best = result.best
    by_metric = result.evidence and result.evidence.metric
    lam = best.params.get("lam")
    return {
        "trials": result.count,
        "model": result.settings["model"]["kind"],
        "metric": to_json(answer(result))["metric"] if by_metric else None,
        "lam": None if isinstance(lam, str) else lam,
        **{key: best.metrics.get(key) for key in ERRORS},
    }


def compare(results: Sequence[Result]) -> dict[str, Any]:
    """Each study's answer, with `settings`: those in which the studies differ."""
    configs = [dict(flatten(_comparable(result))) for result in results]
    differing = _differing(configs)
    answers = [
        to_json(answer(result)) | {"settings": {key: config.get(key) for key in differing}}
        for result, config in zip(results, configs, strict=True)
    ]
    return {"studies": answers, "same_data": len({r.fingerprint for r in results}) == 1}


def _comparable(result: Result) -> dict[str, Any]:
    """What affects results, with the table's file for a name and each dimension in one line."""
    config, space = result.settings, {key: str(values) for key, values in result.goal.space.items()}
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


def trials_frame(fits: Sequence[Fit], winner: int | None) -> pd.DataFrame:
    """A row for each trial: `trial`, `status`, `winner`, `stage`, its params and its results.

    A param that shares its name with another column is called `space.<name>`, and a metric
    `returned.<name>`.
    """
    import pandas as pd

    scores = [fit.score for fit in fits]
    about = {
        "trial": [score.trial.number for score in scores],
        "status": [score.status for score in scores],
        "winner": [score.trial.number == winner for score in scores],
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
