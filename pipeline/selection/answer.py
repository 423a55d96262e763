"""A study's answer, worked out the same way from a sweep's results or from its record."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from pipeline.selection.evidence import Comparison, Copies, Evidence
from pipeline.selection.lam_path import widened
from pipeline.selection.rules import Rule, winner
from pipeline.settings.space import Params, Space
from pipeline.trial import Fit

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
class Final:
    """The model that the chosen trial delivers. An interval is None where the rows give none."""

    E_out: float
    E_out_interval: Span | None
    E_val_corrected: float
    E_val_corrected_interval: Span | None
    metrics: dict[str, float]


@dataclass(frozen=True)
class Baseline:
    E_val: float
    E_out: float
    ours_is: Literal["better", "worse", "unclear"]


@dataclass(frozen=True)
class About:
    """What an answer takes from the study's settings."""

    study: str
    space: Space
    known_target: bool  # which makes E_out exact
    refit: bool
    code: Mapping[str, str | None]  # the user's functions, under the keys that name them


@dataclass(frozen=True)
class Answer:
    study: str
    trials: int
    statuses: dict[str, int]
    loss: str
    rule: Rule
    best: Summary
    final: Final
    delivered_trial: int  # the sweep's own winner, whose model the store keeps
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


def answer(about: About, fits: Sequence[Fit], evidence: Evidence, rule: Rule) -> Answer:
    best = winner(fits, rule)
    trial, held_out = best.score.trial, best.final
    assert held_out is not None
    # The optimism is that of the minimum. A rule that chooses less greedily has no more.
    above_lowest = best.score.E_val - evidence.lowest_E_val
    mean, low, high = (
        max(0.0, value + above_lowest - evidence.ensemble_gain)
        for value in vars(evidence.corrected).values()
    )
    ends = held_out.E_out_low, held_out.E_out_high
    interval = ends if ends[0] < ends[1] or about.known_target else None
    final = Final(
        held_out.E_out, interval, mean, (low, high) if low < high else None, held_out.metrics
    )
    wider = (
        widened(float(trial.params["lam"]), about.space["lam"]) if "lam" in trial.params else None
    )
    return Answer(
        study=about.study,
        trials=len(fits),
        statuses=dict(sorted(Counter(fit.score.status for fit in fits).items())),
        loss="log loss" if "error_rate_out" in best.metrics else "mean squared error",
        rule=rule,
        best=Summary.of(best),
        final=final,
        delivered_trial=evidence.delivered_trial,
        refit=about.refit,
        test_copies=evidence.test_copies if trial.number == evidence.delivered_trial else None,
        rules={
            "min": Summary.of(winner(fits, "min")),
            "one_se": Summary.of(winner(fits, "one_se")),
        },
        baselines={name: _baseline(c, above_lowest) for name, c in evidence.baselines.items()},
        lam_range=evidence.lam_range if trial.number == evidence.delivered_trial else None,
        widen=None if wider is None else f"space.lam={wider}",
        code=dict(about.code),
    )


def _baseline(found: Comparison, above_lowest: float) -> Baseline:
    """A trial whose E_val is above the lowest has that much less of a lead on the baseline."""
    if found.gain_low > above_lowest:
        return Baseline(found.E_val, found.E_out, "better")
    return Baseline(found.E_val, found.E_out, "worse" if found.gain_high < 0 else "unclear")


def to_json(result: Answer | Reproduction) -> dict[str, Any]:
    """As `--json` prints it: each `answer` and `metrics` is merged into the object that has it."""

    def merged(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        values: Any = {
            key: list(value) if isinstance(value, tuple) else value for key, value in fields
        }
        inner = values.pop("answer", {}) | values.pop("metrics", {})
        return values | inner

    return asdict(result, dict_factory=merged)
