"""A study's answer, worked out the same way from a sweep's results or from its record."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.core.selection import choose, widened
from pipeline.errors import OccamError
from pipeline.settings.code import Custom
from pipeline.settings.data import SyntheticData
from pipeline.settings.study import Rule, Settings
from pipeline.trial import Fit

Answer = dict[str, Any]  # JSON values


def winner(fits: Sequence[Fit], rule: Rule) -> Fit:
    if not any(fit.metrics for fit in fits):
        raise OccamError(
            f"All {len(fits)} trials diverged: their errors overflowed. Lower space.lr or, with "
            "model.optimizer=sgd, space.lam; or scale the inputs with model.scaling=robust."
        )
    chosen = choose((fit.score for fit in fits), rule)
    return next(fit for fit in fits if fit.score is chosen)


def describe(fit: Fit) -> dict[str, Any]:
    score = fit.score
    return {
        "trial": score.trial.number,
        "params": dict(sorted(score.trial.params.items())),
        "step": score.step,
        "E_val_se": score.E_val_se,
        **{key: fit.metrics[key] for key in sorted(fit.metrics) if "/" not in key},
    }


def answer(
    settings: Settings, fits: Sequence[Fit], evidence: Mapping[str, float], rule: Rule
) -> Answer:
    """`evidence` is the selection run's metrics."""
    best, lowest = winner(fits, rule), winner(fits, "min")
    final: dict[str, Any] = _group(best.metrics, "final")
    low, high = final.pop("E_out_low"), final.pop("E_out_high")
    # Only a known target makes E_out exact. Test rows of one group, say, give no interval.
    known = low < high or (low == high and isinstance(settings.data, SyntheticData))
    final["E_out_interval"] = [low, high] if known else None
    # The optimism is that of the minimum; a rule that chooses less greedily has no more.
    corrected = _group(evidence, "corrected")
    offset = best.score.E_val - corrected["raw"]
    mean, *ends = (
        max(0.0, corrected[key] + offset - corrected["ensemble_gain"])
        for key in ("mean", "low", "high")
    )
    final["E_val_corrected"] = mean
    final["E_val_corrected_interval"] = ends if ends[0] < ends[1] else None
    delivered = int(evidence["best/trial"])
    lams = _group(evidence, "lam_range") if best.score.trial.number == delivered else {}
    lam = best.score.trial.params.get("lam")
    wider = None if lam is None else widened(float(lam), settings.space["lam"])
    return {
        "study": settings.name,
        "trials": len(fits),
        "statuses": dict(sorted(Counter(fit.score.status for fit in fits).items())),
        "loss": "log loss" if "error_rate_out" in best.metrics else "mean squared error",
        "rule": rule,
        "best": describe(best),
        "final": final,
        "delivered_trial": delivered,  # the sweep's own winner, whose model the store keeps
        "rules": {"min": describe(lowest), "one_se": describe(winner(fits, "one_se"))},
        "baselines": {
            name: _baseline(found, offset)
            for name in ("constant", "linear")
            if (found := _group(evidence, name))
        },
        "lam_range": [lams["low"], lams["high"]] if lams else None,
        "widen": None if wider is None else f"space.lam={wider}",
        "code": {own.key: own.named for own in vars(settings).values() if isinstance(own, Custom)},
    }


def headline(best: Fit) -> dict[str, float]:
    """The winner, as the selection run's metrics."""
    errors = {f"best/{key}": best.metrics[key] for key in ("E_in", "E_val", "E_out")}
    params = best.score.trial.params.items()
    numbers = {f"best/{key}": float(value) for key, value in params if not isinstance(value, str)}
    final = {key: value for key, value in best.metrics.items() if key.startswith("final/")}
    return numbers | errors | final | {"best/trial": best.score.trial.number}


def _group(metrics: Mapping[str, float], name: str) -> dict[str, float]:
    keys = sorted(key for key in metrics if key.startswith(f"{name}/"))
    return {key.removeprefix(f"{name}/"): metrics[key] for key in keys}


def _baseline(found: Mapping[str, float], offset: float) -> dict[str, Any]:
    """The gain is that of the lowest E_val, of which a trial `offset` above it keeps less."""
    better, worse = found["gain_low"] > offset, found["gain_high"] < 0
    verdict = "better" if better else "worse" if worse else "unclear"
    return {"E_val": found["E_val"], "E_out": found["E_out"], "ours_is": verdict}
