"""A study as MLflow's runs, in plain data."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pipeline.core.result import Result
from pipeline.core.settings.check import flatten
from pipeline.core.trial import ERRORS, Fit
from pipeline.errors import printable
from pipeline.selection.answer import answer
from pipeline.store import fields
from pipeline.store.fields import Run
from pipeline.store.record import FORMAT

SHORT = {"lam": "λ", "iterations": "steps"}
NAMED_KEYS = 6
# Before the names of the winner, and of the other runs in the delivered model or on the front.
STAR, DIAMOND = "★ ", "◆ "
STATUSES = {"complete": "FINISHED", "pruned": "KILLED", "timed_out": "KILLED"}  # or else FAILED
COLOUR, RED, ORANGE = "mlflow.runColor", "#C1121F", "#E69F00"  # the winner, and the λ path
# Translucent, since MLflow draws the best runs underneath.
SKY, GREY = "rgba(86,180,233,0.25)", "rgba(153,153,153,0.25)"
LAST_STEP = 2**63 - 1  # that a database holds


def title(fit: Fit, swept: Sequence[str]) -> str:
    """A run's name: its number, how it ended if not as planned, and its `swept` keys."""
    trial, status = fit.score.trial, fit.score.status
    keys = [key for key in dict.fromkeys((*swept, *trial.asked)) if key in trial.params]
    values = [(SHORT.get(key, key), trial.params[key]) for key in keys[:NAMED_KEYS]]
    words = [f"{key}={v:.3g}" if isinstance(v, float) else f"{key}={v}" for key, v in values]
    words = words if trial.like is None else [f"path λ={trial.params['lam']:g}"]
    ended = [] if status == "complete" else [f"({status.replace('_', ' ')})"]
    name = printable(" ".join([f"#{trial.number}", *ended, *words]))
    return name[: fields.LONGEST_NAME - len(STAR)]


def trial_run(fit: Fit, swept: Sequence[str]) -> Run:
    return _run(fit, title(fit, swept), {fields.KIND: "trial"}, SKY)


def path_run(fit: Fit, result_id: str) -> Run:
    tags = {
        fields.KIND: "path",
        fields.LIKE: str(fit.score.trial.like),
        fields.SELECTION: result_id,
    }
    return _run(fit, title(fit, ()), tags, ORANGE)


def marks(result: Result) -> dict[int, tuple[str, dict[str, str]]]:
    """The runs to lead the table, each with the start of its name and its tags."""
    final, winner = result.has_model and answer(result).final, result.best.number
    shares = {m.trial: m.weight for m in final.members if m.trial is not None} if final else {}
    found = {
        trial: (DIAMOND, {fields.ORDER: f"1{place:06}"})
        for place, trial in enumerate([*shares, *(result.front or ())])
    }
    found[winner] = STAR, {fields.ORDER: "0", fields.WINNER: "true", COLOUR: RED}
    for trial, share in shares.items():
        found[trial][1][fields.SHARE] = f"{share:.0%}"
    return found


def is_marked(run: Run) -> bool:
    """By any part of its `marks`, as their writing may have been cut short."""
    tagged = run.tags.keys() & {fields.WINNER, fields.SHARE} or run.tags.get(COLOUR) == RED
    return bool(
        tagged or run.name.startswith((STAR, DIAMOND)) or run.tags.get(fields.ORDER, "2") < "2"
    )


def _in_order(error: float) -> str:
    """Text that sorts as the errors do, and after the `marks`."""
    (bits,) = struct.unpack(">q", struct.pack(">d", error))
    return f"2{(bits + 2**63 if bits >= 0 else -1 - bits):020}"


def _run(fit: Fit, name: str, tags: dict[str, str], colour: str) -> Run:
    score, trial = fit.score, fit.score.trial
    tags |= {fields.TRIAL: str(trial.number), fields.STATUS: score.status}
    tags[fields.ORDER] = _in_order(score.error)
    tags[fields.ENVIRONMENT] = fit.environment or "unknown"
    tags[COLOUR] = colour if score.status == "complete" else GREY
    if score.cause:
        tags[fields.CAUSE] = printable(score.cause)[-fields.LONGEST :]
    for key, text in fit.remarks.items():
        tags[fields.escape(fields.REMARK + key)] = printable(text)[: fields.LONGEST]
    steps = [min(step, LAST_STEP) for step in score.steps]
    run = Run(
        name,
        tags | fields.encode({fields.THRESHOLDS: trial.thresholds}),
        fields.encode(trial.params),
        _escaped(_metrics(fit)),
        STATUSES.get(score.status, "FAILED"),
        curves={
            fields.escape(fields.CURVE + key): dict(zip(steps, curve, strict=True))
            for key, curve in fit.curves.items()
        },
        seconds=fit.seconds,  # so that Duration is its training time
    )
    return _with_logged(run, fit.logged) if fit.logged else run


def _with_logged(run: Run, logged: Mapping[str, Any]) -> Run:
    """Adds what the user's code logged. Where it took a key of Occam's, it goes under LOGGED."""

    def free(values: Mapping[str, Any], taken: Mapping[str, Any]) -> dict[str, Any]:
        ours = (key for key in values if key in taken or key.startswith("occam."))
        moved = {key: fields.LOGGED + key for key in ours}
        return {moved.get(key, key): value for key, value in values.items()}

    curves = {key: dict(points) for key, points in logged.get("metrics", {}).items()}
    params = {k: text for k, text in logged.get("params", {}).items() if run.params.get(k) != text}
    return replace(
        run,
        tags=run.tags | free(logged.get("tags", {}), run.tags),
        params=run.params | free(params, run.params),
        curves=run.curves | free(curves, run.points),
    )


def _metrics(fit: Fit) -> dict[str, float]:
    score, trial = fit.score, fit.score.trial
    metrics = {_own(key): value for key, value in fit.flat_metrics().items()}
    metrics |= {fields.SPACE + k: v for k, v in trial.params.items() if fields.is_number(v)}
    if fit.metrics:
        metrics |= {"E_val_se": score.E_val_se, "step": score.step}
    if score.steps:
        metrics["steps_run"] = score.steps[-1]
    metrics["seconds"] = fit.seconds
    if score.metric is not None:
        metrics |= {"score": score.metric, "score_se": score.metric_se}
    lam = trial.params.get("lam")
    if isinstance(lam, float) and lam > 0:  # MLflow's charts have no log axis
        metrics["log10_lam"] = math.log10(lam)
    return metrics


def _own(metric: str) -> str:
    """The key of a metric that a trial gave, which may have any name."""
    taken = fields.is_bookkeeping(metric) or metric.startswith(fields.RETURNED)
    return fields.RETURNED + metric if taken else metric


def _escaped(metrics: Mapping[str, float]) -> dict[str, float]:
    return {fields.escape(key): float(value) for key, value in metrics.items()}


def selection_run(result: Result, tracking_seconds: float) -> Run:
    numbers = {fit.number for fit in result.trials}
    skipped = sorted(set(range(max(numbers))) - numbers)  # by a timeout
    delivery = result.evidence and result.evidence.delivery
    tags = {
        fields.KIND: "selection",
        fields.ORDER: "3",
        fields.RESULT: result.id,
        fields.TRIAL: str(result.best.number),
        fields.TRIALS: str(result.count),
        fields.FORMAT: str(FORMAT),
        fields.FINGERPRINT: result.fingerprint,
        **fields.encode({fields.SKIPPED: skipped} if skipped else {}),
        **fields.encode({fields.TARGET: vars(result.target)} if result.target else {}),
        **fields.encode({fields.DELIVERY: vars(delivery)} if delivery else {}),
        **{fields.PROVENANCE + key: value for key, value in result.provenance.items()},
    }
    groups = _groups(result) | {"seconds": result.seconds | {"tracking": tracking_seconds}}
    metrics = {
        f"{name}/{key}": v
        for name, group in groups.items()
        for key, v in group.items()
        if v is not None
    }
    return Run("selection", tags, fields.encode(dict(flatten(result.settings))), _escaped(metrics))


def _groups(result: Result) -> dict[str, Any]:
    """The selection run's metrics, by the prefix of their keys."""
    best, evidence, said = result.best, result.evidence, answer(result)
    trial = best.score.trial
    numbers = {key: value for key, value in trial.params.items() if not isinstance(value, str)}
    errors = {key: best.metrics[key] for key in ERRORS if key in best.metrics}
    groups: dict[str, Any] = {"best": numbers | errors | {"trial": trial.number}}
    if evidence and said.final:
        groups |= {
            "final": evidence.tested.flat() | {"E_val_corrected": said.final.E_val_corrected},
            "members": dict[Any, float](evidence.members) | evidence.baseline_shares,
            "corrected": vars(evidence.corrected)
            | {"raw": evidence.raw, "ensemble_gain": evidence.ensemble_gain},
            "corrected_score": vars(evidence.metric) if evidence.metric else {},
            "decision": {"threshold": evidence.threshold} if evidence.threshold else {},
            "lam_range": dict(zip(("low", "high"), said.lam_range or (), strict=False)),
            "test_copies": vars(evidence.test_copies) if evidence.test_copies else {},
            **{name: vars(comparison) for name, comparison in evidence.baselines.items()},
        }
    return groups
