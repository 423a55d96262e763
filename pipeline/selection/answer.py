"""A study's answer, worked out the same way from a sweep's results or from its record."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, get_args

from pipeline.objectives.losses import objective_for
from pipeline.objectives.metrics import measure_for
from pipeline.selection import lam_path
from pipeline.selection.evidence import Comparison, Copies, Evidence
from pipeline.selection.lam_path import Bought, choose, widened
from pipeline.selection.rules import Rule
from pipeline.settings.loss import CustomLoss, Loss
from pipeline.settings.metric import Metrics
from pipeline.settings.space import Dimension, Params, ends
from pipeline.trial import Fit, HeldOut

Span = tuple[float, float]


@dataclass(frozen=True)
class Summary:
    """One trial."""

    trial: int
    params: Params
    step: int
    E_val_se: float
    metrics: dict[str, float]

    @classmethod
    def of(cls, fit: Fit) -> "Summary":
        score, metrics = fit.score, dict(sorted(fit.metrics.items()))
        params = dict(sorted(score.trial.params.items()))
        return cls(score.trial.number, params, score.step, score.E_val_se, metrics)


@dataclass(frozen=True)
class Member:
    trial: int
    weight: float


@dataclass(frozen=True)
class Target:
    name: str
    classes: list[str]  # none for numbers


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


@dataclass(frozen=True)
class About:
    """What an answer takes from the study's settings."""

    study: str
    lam: Dimension | None
    known_target: bool  # which makes E_out exact
    refit: bool
    code: Mapping[str, str | None]  # the user's functions, under the keys that name them
    target: Target | None
    maximize: bool
    loss: Loss
    metric: Metrics


@dataclass(frozen=True)
class Answer:
    study: str
    trials: int
    statuses: dict[str, int]
    loss: str
    rule: Rule
    best: Summary
    lam: Lam | None
    regularisation: Bought | None
    deliver: Literal["ensemble", "winner"]
    final: Final | None  # None without data
    metric: ByMetric | None  # None where choices go by E_val
    maximize: bool  # whether more is better, of what the user's objective or metric returns
    target: Target | None  # None without data, and for a study of format 1
    delivered_trial: int  # `best` by the sweep's own rule
    refit: bool  # whether that model was then trained again on all rows
    test_copies: Copies | None
    rules: dict[str, Summary]
    baselines: dict[str, Baseline]
    lam_range: Span | None
    widen: str | None
    code: dict[str, str | None]


@dataclass(frozen=True)
class Reproduction:
    answer: Answer
    recorded: Summary
    reproduced: bool
    identical: bool
    tolerance: float
    environment: list[str]  # how it differs from the recorded one
    mismatches: list[str]


def answer(
    about: About, fits: Sequence[Fit], path: Sequence[Fit], evidence: Evidence | None, rule: Rule
) -> Answer:
    best = choose(fits, path, rule)
    trial = best.score.trial
    recorded = evidence is None or trial.number == evidence.best_trial
    span = lam_path.lam_range(path) or (evidence.lam_range if evidence and recorded else None)
    lam = wider = None
    if about.lam:
        value, bounds = float(trial.params["lam"]), ends(about.lam)
        low, high = (
            None if end == bound else end for end, bound in zip(span or bounds, bounds, strict=True)
        )
        lam, wider = Lam(value, low, high), widened(value, about.lam)
    result = Answer(
        study=about.study,
        trials=len(fits),
        statuses=dict(sorted(Counter(fit.score.status for fit in fits).items())),
        loss="the objective's own",
        rule=rule,
        best=Summary.of(best),
        lam=lam,
        regularisation=lam_path.bought(path),
        deliver="winner",
        final=None,
        metric=None,
        maximize=about.maximize,
        target=about.target,
        delivered_trial=trial.number,
        refit=about.refit,
        test_copies=None,
        rules={name: Summary.of(choose(fits, path, name)) for name in get_args(Rule)},
        baselines={},
        lam_range=span,
        widen=None if wider is None else f"space.lam={wider}",
        code=dict(about.code),
    )
    return _weighed(result, about, best, evidence) if evidence else result


def _weighed(result: Answer, about: About, best: Fit, evidence: Evidence) -> Answer:
    """With all that takes data. By another rule than the sweep's, `best` is not what it tested."""
    ensemble, number = evidence.members, best.score.trial.number
    delivered = bool(ensemble) or number == evidence.best_trial
    tested = evidence.tested if delivered else best.final
    assert tested is not None
    # The optimism is that of the lowest error. A rule that chooses less greedily has no more.
    above_lowest = 0.0 if ensemble else best.score.error - evidence.raw
    shift = (0.0 if evidence.metric else above_lowest) - evidence.ensemble_gain
    least = -math.inf if isinstance(about.loss, CustomLoss) else 0.0
    mean, low, high = (max(least, value + shift) for value in vars(evidence.corrected).values())
    weights, found = ensemble or {number: 1.0}, tested.metrics
    interval, labels = (tested.E_out_low, tested.E_out_high), about.target and about.target.classes
    final = Final(
        tested.E_out,
        interval if interval[0] < interval[1] or about.known_target else None,
        mean,
        (low, high) if low < high else None,
        [Member(n, weights[n]) for n in sorted(weights, key=lambda n: (-weights[n], n))],
        {key.removesuffix("_out"): value for key, value in found.items() if "/" not in key},
        [
            OfClass(
                label, found[f"share/{c}"], found.get(f"precision/{c}"), found.get(f"recall/{c}")
            )
            for c, label in enumerate(labels or ())
            if f"share/{c}" in found
        ],
    )
    classes = len(labels or ()) if about.target else 2 * ("error_rate_out" in best.metrics)
    return replace(
        result,
        loss=objective_for(classes, about.loss).name,
        deliver="ensemble" if ensemble else "winner",
        final=final,
        metric=_by_metric(about, evidence, tested, above_lowest) if delivered else None,
        delivered_trial=evidence.best_trial,
        test_copies=evidence.test_copies if delivered else None,
        baselines={name: _baseline(c, above_lowest) for name, c in evidence.baselines.items()},
    )


def _by_metric(about: About, evidence: Evidence, tested: HeldOut, shift: float) -> ByMetric | None:
    measure, name, found = (
        measure_for(about.metric, about.maximize),
        about.metric.kind,
        tested.metrics,
    )
    if not (measure and evidence.metric):
        return None
    mean, *others = (measure.show(value + shift) for value in vars(evidence.metric).values())
    low, high = (found.get(f"metric/{end}", 0.0) for end in ("low", "high"))
    return ByMetric(
        name,
        measure.maximize,
        mean,
        (min(others), max(others)) if others[0] != others[1] else None,
        found.get(f"{name}_out"),
        (low, high) if low < high else None,
        evidence.threshold,
    )


def _baseline(found: Comparison, above_lowest: float) -> Baseline:
    """A trial whose E_val is above the lowest has that much less of a lead on the baseline."""
    if found.gain_low > above_lowest:
        return Baseline(found.E_val, found.E_out, "better")
    return Baseline(found.E_val, found.E_out, "worse" if found.gain_high < 0 else "unclear")


def to_json(result: Answer | Reproduction) -> dict[str, Any]:
    """As `--json` prints it: an `answer`, and a trial's `metrics`, merge into what holds them."""

    def merged(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        values: Any = {
            key: list(value) if isinstance(value, tuple) else value for key, value in fields
        }
        if "members" in values:
            return values | {f"{key}_out": value for key, value in values["metrics"].items()}
        inner = values.pop("answer", {}) | values.pop("metrics", {})
        return values | inner

    return asdict(result, dict_factory=merged)
