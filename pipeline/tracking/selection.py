"""A study's conclusion as the metrics of its selection run, and back."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pipeline.selection.answer import Answer
from pipeline.selection.bootstrap import Estimate
from pipeline.selection.evidence import Comparison, Copies, Evidence
from pipeline.trial import FINAL, Fit

BASELINES = ("constant", "linear")


def winner_metrics(best: Fit) -> dict[str, float]:
    trial = best.score.trial
    numbers = {
        key: float(value) for key, value in trial.params.items() if not isinstance(value, str)
    }
    numbers |= {key: best.metrics[key] for key in ("E_in", "E_val", "E_out")} | {
        "trial": trial.number
    }
    final = {key: value for key, value in best.flat_metrics().items() if key.startswith(FINAL)}
    return {f"best/{key}": value for key, value in numbers.items()} | final


def selection_metrics(best: Fit, evidence: Evidence, answer: Answer) -> dict[str, float]:
    optimism = {"raw": evidence.lowest_E_val, "ensemble_gain": evidence.ensemble_gain}
    groups = {
        "corrected": vars(evidence.corrected) | optimism,
        "lam_range": dict(zip(("low", "high"), evidence.lam_range or (), strict=False)),
        "test_copies": vars(evidence.test_copies) if evidence.test_copies else {},
        "final": {"E_val_corrected": answer.final.E_val_corrected},
        **{name: vars(comparison) for name, comparison in evidence.baselines.items()},
    }
    flat = {
        f"{name}/{key}": value for name, group in groups.items() for key, value in group.items()
    }
    return winner_metrics(best) | flat


def evidence_from(metrics: Mapping[str, float]) -> Evidence:
    groups: dict[str, Any] = defaultdict(dict)
    for key, value in metrics.items():
        name, _, inner = key.partition("/")
        groups[name][inner] = value
    corrected, lams, copies = (groups[key] for key in ("corrected", "lam_range", "test_copies"))
    return Evidence(
        int(groups["best"]["trial"]),
        corrected["raw"],
        Estimate(corrected["mean"], corrected["low"], corrected["high"]),
        corrected["ensemble_gain"],
        {name: Comparison(**groups[name]) for name in BASELINES if name in groups},
        (lams["low"], lams["high"]) if lams else None,
        Copies(**copies) if copies else None,
    )
