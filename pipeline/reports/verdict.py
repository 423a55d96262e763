"""Whether the winner overfits or underfits. benchmarks/verdicts.py measures how often it is right.

A verdict steers the next sweep, so it never rests on a test row.
"""

from typing import Literal

import numpy as np

from pipeline.core.settings.space import ends
from pipeline.model import Array
from pipeline.reports.findings import Findings, sampled
from pipeline.reports.text import number, percent

Kind = Literal["overfits", "rare class", "underfits", "noise", "good", "none"]
TITLES: dict[Kind, str] = {
    "overfits": "It overfits",
    "rare class": "It misses the rarer classes",
    "underfits": "It underfits",
    "noise": "It finds little to learn",
    "good": "It is a good fit",
    "none": "",
}
WIDE_GAP = 2.0  # E_val over E_in
CLEARLY = 1.25  # the ratio at which one error is clearly above another
NEGLIGIBLE = 0.01  # of a constant's E_val
CLEAR_PATTERN = 2.5  # standard errors, which chance exceeds less than once in a hundred times
MOST_COMPARED = 1000  # rows, each with every other
MISSED = 0.1  # the recall under which a class is named
NEGLECT = 0.15  # how far the mean recall lies below the share of rows that are right


def pattern(x: Array, residuals: Array) -> float:
    """By how many standard errors the [outputs, rows] residuals of nearest neighbours agree.

    Noise differs from one row to the next, so what neighbours share, the model has missed.
    """
    x = x.clip(-1e6, 1e6)
    squares = (x**2).sum(axis=1)
    apart = squares[:, None] + squares - 2 * x @ x.T
    apart[apart <= 1e-12 * (1 + squares)] = np.inf  # a row's copies share its noise too
    centred = residuals - residuals.mean(axis=1, keepdims=True)
    products = (centred * centred[:, apart.argmin(axis=1)]).sum(axis=0)
    spread = np.sqrt(2 * (products**2).sum())  # a pair of rows may count twice
    return float(products.sum() / spread) if spread > 0 else 0.0


def verdict(found: Findings) -> tuple[Kind, str]:
    """With its reason. Classes that the model misses are named under any verdict."""
    kind, reason = _verdict(found)
    if kind in ("noise", "none") or not (labels := missed_classes(found)):
        return kind, reason
    named = ", ".join(labels[:5]) + " and more" * (len(labels) > 5)
    said = f"In validation it finds under a tenth of the rows of {named}."
    return "rare class" if kind == "good" else kind, f"{reason} {said}"


def missed_classes(found: Findings) -> list[str]:
    evidence, target = found.result.evidence, found.result.target
    recalls = evidence.delivery.recalls if evidence and evidence.delivery else ()
    pairs = zip(target.classes if target else (), recalls, strict=False)
    return [label for label, recall in pairs if recall is not None and recall < MISSED]


def _verdict(found: Findings) -> tuple[Kind, str]:
    """The first that applies, and the reason for it. Ratios need a loss that is not negative."""
    answer, got = found.answer, found.winner.metrics
    if "constant" not in answer.baselines or got.get("E_in", -1) < 0:
        return "none", ""
    E_in, E_val, constant = got["E_in"], got["E_val"], answer.baselines["constant"]
    errors = f"E_in is {number(E_in)} and E_val is {number(E_val)}"
    negligible = NEGLIGIBLE * constant.E_val
    wide = E_val > WIDE_GAP * E_in and E_val - E_in > negligible
    if E_val > CLEARLY * max(constant.E_val, E_in) or (wide and not _restrained(found)):
        return "overfits", f"{errors}: it does far better on its own rows than on others."
    if not wide and E_val > negligible:
        if _missed_pattern(found) > CLEAR_PATTERN:
            return "underfits", f"{errors}, and similar rows get similar errors: a missed pattern."
        for name, baseline in answer.baselines.items():
            if name != "constant" and baseline.ours_is == "worse" and E_in > baseline.E_val:
                return "underfits", f"{errors}, both above the {name} baseline's E_val."
    against = f"a constant's {number(constant.E_val)}"
    if constant.ours_is != "better" and CLEARLY * E_val > constant.E_val:
        return "noise", f"{errors}, which is not clearly below {against}."
    if neglect := _neglect(found):
        return "rare class", neglect
    if constant.ours_is == "worse":
        return "none", ""
    if answer.metric and constant.ours_is == "better":
        return "good", f"{errors}. By its {found.by} it clearly beats a constant."
    if answer.rule == "path" and answer.lam_range:
        why = " The gap is wide, but a larger λ is no better."
    else:
        why = " The gap is wide, but no trial validates clearly better."
    return "good", f"{errors}, against {against}.{why * wide}"


def _missed_pattern(found: Findings) -> float:
    """The `pattern` in the residuals of the rows outside the test set.

    It is 0 unless a good model aims at the plain mean, and rows do not share their noise.
    """
    data, model = found.data, found.tested
    plain_mean = found.result.goal.loss.kind == "auto" and data.weight is None
    independent = data.settings.group is None and not data.units.ordered
    if not (model and plain_mean and independent):
        return 0.0
    rows = sampled(data.rows, MOST_COMPARED)
    x, y, classes = data.x[rows], data.y[rows], len(data.schema.classes)
    actual = y == np.arange(classes)[:, None] if classes else y
    residuals = actual - model.values(model.outputs(x))
    return pattern(model.encoders[0].transform(x, "float64"), residuals)


def _neglect(found: Findings) -> str:
    """Unless the study already aims at the rare class."""
    got, metric = found.winner.metrics, found.answer.metric
    if "balanced_error_val" not in got or (
        metric and metric.name in ("balanced_error", "f1", "cost")
    ):
        return ""
    right, recall = 1 - got["error_rate_val"], 1 - got["balanced_error_val"]
    said = f"In validation it gets {percent(right)} of the rows right"
    return f"{said}, but {percent(recall)} of the average class." * (right - recall > NEGLECT)


def _restrained(found: Findings) -> bool:
    """Whether the search could have held the model back more, and found that no better."""
    if found.penalty is None:  # the keys of a user's function may well do that
        return bool(found.swept)
    lam = found.answer.lam
    at_top = lam and found.answer.widen and lam.best**2 > np.prod(ends(found.space["lam"]))
    return found.penalty in found.swept and not at_top
