"""A study's answer, as a function of its result."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, get_args

from pipeline.core.losses import loss_function
from pipeline.core.own_metrics import measure_for
from pipeline.core.result import Comparison, Copies, Evidence, Goal, Result, Rule, Target
from pipeline.core.settings.code import named_code
from pipeline.core.settings.loss import CustomLoss
from pipeline.core.settings.space import Params, ends
from pipeline.core.trial import Fit, HeldOut
from pipeline.selection import lam_path
from pipeline.selection.front import pareto_front
from pipeline.selection.lam_path import FLAT, RegularizationEffect, best_by_rule, widened

Span = tuple[float, float]


@dataclass(frozen=True)
class Summary:
    """One trial."""

    trial: int
    params: Params
    step: int
    E_val_se: float | None
    metrics: dict[str, float]

    @classmethod
    def of(cls, fit: Fit) -> "Summary":
        score, metrics = fit.score, dict(sorted(fit.metrics.items()))
        params = dict(sorted(score.trial.params.items()))
        return cls(score.trial.number, params, score.step, score.E_val_se, metrics)


@dataclass(frozen=True)
class Member:
    trial: int | None  # None for a baseline
    weight: float
    baseline: str | None = None


@dataclass(frozen=True)
class OfClass:
    """On the test rows. None where the class was never predicted, or never occurred."""

    label: str
    share: float
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class ByMetric:
    """The delivered model by the study's `metric`, in that metric's own unit and direction."""

    name: str
    maximize: bool
    corrected: float  # from the validation rows, without the optimism of having been chosen
    corrected_interval: Span | None
    out: float | None  # on the test rows, if they give it a value
    out_interval: Span | None
    threshold: float | None  # the probability above which the second of two classes is given
    factors: dict[str, float] | None  # a row gets the class with the greatest probability × factor


@dataclass(frozen=True)
class Final:
    """The ensemble, or the chosen trial's model. An interval is None where the rows give none."""

    E_out: float
    E_out_interval: Span | None
    E_val_corrected: float
    E_val_corrected_interval: Span | None
    members: list[Member]
    metrics: dict[str, float]  # on the test rows: rmse, mae, r2; or auc, error_rate, f1, ...
    classes: list[OfClass]


@dataclass(frozen=True)
class Lam:
    """An end is None where the range runs into the search's bound, or where there is no path."""

    best: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Baseline:
    E_val: float
    E_out: float
    ours_is: Literal["better", "worse", "unclear"]
    metric_val: float | None
    metric_out: float | None


@dataclass(frozen=True, kw_only=True)
class Answer:
    """The defaults are those of a study without data."""

    study: str
    trials: int
    statuses: dict[str, int]
    loss: str = "the objective's own"
    rule: Rule
    best: Summary
    lam: Lam | None
    regularisation: RegularizationEffect | None
    deliver: Literal["ensemble", "networks", "winner"] = "winner"
    final: Final | None = None
    metric: ByMetric | None = None  # None where choices go by E_val
    maximize: bool  # whether more is better, of what the user's objective or metric returns
    target: Target | None  # None without data, and for a study of format 1
    delivered_trial: int  # `best` by the sweep's own rule
    refit: bool  # whether that model was then trained again on all rows, the test rows too
    tested_whole: bool = False  # whether each E_out is of a model trained on all other rows
    weight: str | None = None  # the column that rows count by, or `balanced` in the loss alone
    test_copies: Copies | None = None
    rules: dict[str, Summary]
    baselines: dict[str, Baseline] = field(default_factory=dict)
    lam_range: Span | None
    widen: str | None
    code: dict[str, str | None]
    front: list[int] | None = None  # of several objectives: the trials that no other beats on all
    app: bool = False  # whether the trials were the jobs of a Hydra app


@dataclass(frozen=True)
class Reproduction:
    answer: Answer
    recorded: Summary
    reproduced: bool
    identical: bool
    tolerance: float
    environment: list[str]  # how it differs from the recorded one
    mismatches: list[str]


def result_of(trials: Sequence[Fit], path: list[Fit], **rest: Any) -> Result:
    """Makes each rule's choice once, so that reading a study never needs all its trials."""
    statuses: Any = dict(sorted(Counter(fit.score.status for fit in trials).items()))
    winners = {rule: best_by_rule(trials, path, rule) for rule in get_args(Rule)}
    rest |= {"asked": _asked(trials), "front": pareto_front(trials)}
    return Result(trials=trials, statuses=statuses, path=path, winners=winners, **rest)


def _asked(trials: Sequence[Fit]) -> dict[str, Any]:
    """For each suggested param, a dimension that spans its distributions in all trials."""
    found: dict[str, list[Any]] = defaultdict(list)
    for name, text in dict.fromkeys(p for fit in trials for p in fit.score.trial.asked.items()):
        found[name].append(json.loads(text)["attributes"])
    space: dict[str, Any] = {}
    for name, each in found.items():
        values = [v for own in each for v in own.get("choices") or (own["low"], own["high"])]
        space[name] = {"values": [*dict.fromkeys(values)]}
        if len(set(values)) > 1 and not any("choices" in own for own in each):
            log, integer = all(own["log"] for own in each), all(type(v) is int for v in values)
            space[name] = {"low": min(values), "high": max(values), "log": log, "integer": integer}
    return space


def answer(result: Result, rule: Rule | None = None) -> Answer:
    """By `rule`, or else by the rule that the sweep used."""
    settings, evidence, rule = result.settings, result.evidence, rule or result.settings["rule"]
    best, dimension = result.winners[rule], result.has_model and result.goal.space.get("lam")
    trial = best.score.trial
    recorded = evidence.lam_range if evidence and trial.number == evidence.best_trial else None
    span = lam_path.lam_range(result.path) or recorded
    lam = wider = None
    if dimension:
        value, bounds = float(trial.params["lam"]), ends(dimension)
        low, high = (
            None if end == bound else end for end, bound in zip(span or bounds, bounds, strict=True)
        )
        flat = span and span[0] <= value <= span[1] and lam_path.has_curve(result.path)
        flat = span and flat and (span == bounds or span[1] > FLAT * span[0])
        lam, wider = Lam(value, low, high), None if flat else widened(value, dimension)
    found = Answer(
        study=settings["name"],
        trials=result.count,
        statuses=dict(result.statuses),
        rule=rule,
        best=Summary.of(best),
        lam=lam,
        regularisation=lam_path.regularization_effect(result.path),
        maximize=result.goal.maximize,
        target=result.target,
        delivered_trial=trial.number,
        refit=settings.get("refit") is True,
        rules={name: Summary.of(fit) for name, fit in result.winners.items()},
        lam_range=span,
        widen=None if wider is None else f"space.lam={wider}",
        code=named_code(settings),
        front=result.front,
        app=bool(settings["model"].get("app")),
    )
    if not evidence and settings.get("scoring") == 3:  # without data there is no standard error
        rules = {name: replace(own, E_val_se=None) for name, own in found.rules.items()}
        found = replace(found, best=rules[rule], rules=rules)
    return _with_evidence(found, result, best, evidence) if evidence else found


def _with_evidence(found: Answer, result: Result, best: Fit, evidence: Evidence) -> Answer:
    """Adds the parts that need data. By another rule than the sweep's, `best` was not tested."""
    goal, number = result.goal, best.number
    members = [Member(trial, share) for trial, share in sorted(evidence.members.items())]
    members += [Member(None, share, name) for name, share in evidence.baseline_shares.items()]
    ensemble = sorted(members, key=lambda member: -member.weight)
    delivered = bool(ensemble) or number == evidence.best_trial
    tested = evidence.tested if delivered else best.final
    assert tested is not None
    # The optimism is that of the lowest error. A rule that chooses less greedily has no more.
    above_lowest = 0.0 if ensemble else best.score.error - evidence.raw
    shift = (0.0 if evidence.metric else above_lowest) - evidence.ensemble_gain
    least = -math.inf if isinstance(goal.loss, CustomLoss) else 0.0
    mean, low, high = (max(least, value + shift) for value in vars(evidence.corrected).values())
    data = result.settings["data"]  # a known target of several inputs is only sampled
    exact = data["kind"] not in ("table", "bundled") and data.get("inputs", 1) == 1
    target = result.target
    interval, labels = (tested.E_out_low, tested.E_out_high), target.classes if target else []
    final = Final(
        tested.E_out,
        interval if interval[0] < interval[1] or exact else None,
        mean,
        (low, high) if low < high else None,
        ensemble or [Member(number, 1.0)],
        plain_metrics(tested),
        by_class(tested, labels),
    )
    classes = len(labels) if target else 2 * ("error_rate_out" in best.metrics)
    return replace(
        found,
        loss=loss_function(classes, goal.loss).name,
        deliver=result.settings["deliver"] if ensemble else "winner",
        final=final,
        metric=_by_metric(goal, evidence, above_lowest, labels) if delivered else None,
        delivered_trial=evidence.best_trial,
        refit=evidence.delivery.saw_test if evidence.delivery else found.refit,
        tested_whole=bool(delivered and evidence.delivery and evidence.delivery.whole),
        weight=data.get("weight"),
        test_copies=evidence.test_copies if delivered else None,
        baselines={name: _baseline(c, above_lowest) for name, c in evidence.baselines.items()},
    )


def plain_metrics(tested: HeldOut) -> dict[str, float]:
    return {k.removesuffix("_out"): value for k, value in tested.metrics.items() if "/" not in k}


def by_class(tested: HeldOut, labels: Sequence[str]) -> list[OfClass]:
    metrics = tested.metrics
    return [
        OfClass(label, share, metrics.get(f"precision/{c}"), metrics.get(f"recall/{c}"))
        for c, label in enumerate(labels)
        if (share := metrics.get(f"share/{c}")) is not None
    ]


def _by_metric(goal: Goal, evidence: Evidence, shift: float, labels: list[str]) -> ByMetric | None:
    measure, tested = measure_for(goal.metric, goal.maximize), evidence.tested.metrics
    if not (measure and evidence.metric):
        return None
    mean, *others = (measure.show(value + shift) for value in vars(evidence.metric).values())
    low, high = (tested.get(f"metric/{end}", 0.0) for end in ("low", "high"))
    factors = evidence.delivery and evidence.delivery.factors
    return ByMetric(
        goal.metric.label,
        measure.maximize,
        mean,
        (min(others), max(others)) if others[0] != others[1] else None,
        tested.get(f"{goal.metric.label}_out"),
        (low, high) if low < high else None,
        evidence.threshold,
        dict(zip(labels, factors, strict=True)) if factors else None,
    )


def _baseline(found: Comparison, above_lowest: float) -> Baseline:
    """A trial whose E_val is above the lowest has that much less of a lead on the baseline."""
    verdict: Any = "worse" if found.gain_high < 0 else "unclear"
    verdict = "better" if found.gain_low > above_lowest else verdict
    return Baseline(found.E_val, found.E_out, verdict, found.metric_val, found.metric_out)


def to_json(result: Answer | Reproduction) -> dict[str, Any]:
    """As `--json` prints it: an `answer`, and a trial's `metrics`, merge into what holds them."""

    def merged(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        values: Any = {
            key: list(value) if isinstance(value, tuple) else value for key, value in fields
        }
        if "baseline" in values and values["trial"] is not None:
            del values["baseline"]
        if "members" in values:
            return values | {f"{key}_out": value for key, value in values["metrics"].items()}
        metrics = values.pop("metrics", {})  # the user's function may give them any name
        metrics = {f"returned.{key}" if key in values else key: v for key, v in metrics.items()}
        inner = values.pop("answer", {})
        return values | inner | metrics

    return asdict(result, dict_factory=merged)
