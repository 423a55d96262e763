"""A study's conclusion as the metrics of its selection run, and back."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pipeline.selection.answer import Answer
from pipeline.selection.bootstrap import Estimate
from pipeline.selection.evidence import Comparison, Copies, Evidence
from pipeline.trial import ERRORS, Fit, HeldOut

BASELINES = ("constant", "linear", "boosting")


def selection_metrics(best: Fit, evidence: Evidence | None, answer: Answer) -> dict[str, float]:
    trial = best.score.trial
    numbers = {key: value for key, value in trial.params.items() if not isinstance(value, str)}
    errors = {key: best.metrics[key] for key in ERRORS if key in best.metrics}
    groups: dict[str, Any] = {"best": numbers | errors | {"trial": trial.number}}
    if evidence and answer.final:
        groups |= {
            "final": evidence.tested.flat() | {"E_val_corrected": answer.final.E_val_corrected},
            "members": evidence.members,
            "corrected": vars(evidence.corrected)
            | {"raw": evidence.raw, "ensemble_gain": evidence.ensemble_gain},
            "corrected_score": vars(evidence.metric) if evidence.metric else {},
            "decision": {"threshold": evidence.threshold} if evidence.threshold else {},
            "lam_range": dict(zip(("low", "high"), answer.lam_range or (), strict=False)),
            "test_copies": vars(evidence.test_copies) if evidence.test_copies else {},
            **{name: vars(comparison) for name, comparison in evidence.baselines.items()},
        }
    return {f"{name}/{key}": float(v) for name, group in groups.items() for key, v in group.items()}


def evidence_from(metrics: Mapping[str, float]) -> Evidence | None:
    groups: dict[str, Any] = defaultdict(dict)
    for key, value in metrics.items():
        name, _, inner = key.partition("/")
        groups[name][inner] = value
    corrected, lams, final = groups["corrected"], groups["lam_range"], groups["final"]
    if not corrected:
        return None
    final.pop("E_val_corrected")
    members = {int(trial): weight for trial, weight in groups["members"].items()}
    return Evidence(
        int(groups["best"]["trial"]),
        members,
        corrected["raw"],
        Estimate(corrected["mean"], corrected["low"], corrected["high"]),
        corrected["ensemble_gain"],
        {name: Comparison(**groups[name]) for name in BASELINES if name in groups},
        (lams["low"], lams["high"]) if lams else None,
        Copies(**groups["test_copies"]) if "test_copies" in groups else None,
        HeldOut.from_flat(final),
        Estimate(**groups["corrected_score"]) if "corrected_score" in groups else None,
        groups["decision"].get("threshold"),
    )
