"""Results as rows: one for each study, or for each trial."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pipeline.core.result import Goal, Result
from pipeline.core.settings.check import flatten
from pipeline.core.settings.identity import AFTERWARDS, decisive
from pipeline.core.trial import ERRORS, Fit
from pipeline.reports.sentences import headline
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
        "delivered_E_out": result.evidence and result.evidence.tested.E_out,
        "figures": headline(result),
    }


def compare(results: Sequence[Result]) -> dict[str, Any]:
    """Each study's answer, with `settings`: those in which the studies differ."""
    pairs = zip(results, differing([result.settings for result in results]), strict=True)
    answers = [to_json(answer(result)) | {"settings": settings} for result, settings in pairs]
    tests = {
        r.evidence and r.evidence.delivery and r.evidence.delivery.test_digest for r in results
    }
    same = len({r.fingerprint for r in results}) == 1 or (len(tests) == 1 and all(tests))
    return {"studies": answers, "same_data": same}


def differing(configs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each study's values of the keys in which the studies differ."""
    flat = [dict(flatten(_comparable(config))) for config in configs]
    keys = _differing(flat)
    return [{key: config.get(key) for key in keys} for config in flat]


def _comparable(config: Mapping[str, Any]) -> dict[str, Any]:
    """What affects results, with the table's file for a name and each dimension in one line."""
    space = {key: str(values) for key, values in Goal.of(config).space.items()}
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


def result_frame(result: Result) -> pd.DataFrame:
    """The trials and the λ path. A grid has each cell once, and so leaves out the path."""
    best = result.best
    if result.settings["sampler"]["kind"] != "grid":
        return trials_frame([*result.trials, *result.path], best.number)
    cell = next((fit for fit in result.trials if fit.params == best.params), best)
    return trials_frame(result.trials, cell.number)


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


def curves_frame(trials: pd.DataFrame, fits: Sequence[Fit]) -> pd.DataFrame:
    """A row for each checkpoint of these trials. One without curves has its errors at its end."""
    import pandas as pd

    numbered, places, points = {fit.number: fit for fit in fits}, [], []
    for place, fit in enumerate(map(numbered.__getitem__, trials["trial"])):
        curves = fit.curves or {key: (fit.metrics[key],) for key in ERRORS if key in fit.metrics}
        steps = fit.score.steps if fit.curves else [fit.score.step] * bool(curves)
        places += [place] * len(steps)
        points += [{k: v[i] for k, v in curves.items()} | {"step": s} for i, s in enumerate(steps)]
    about = trials.loc[:, : ERRORS[0]].iloc[places, :-1].reset_index(drop=True)
    found = pd.DataFrame(points, columns=None if points else ["step"])
    found.insert(0, "step", found.pop("step"))
    return pd.concat([about, found.rename(columns={k: f"returned.{k}" for k in about})], axis=1)
