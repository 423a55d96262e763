"""Whether the winner overfits or underfits. benchmarks/verdicts.py measures how often it is right.

A verdict steers the next sweep, so it never rests on a test row.
"""

from typing import Literal

import numpy as np

from pipeline.reports.findings import Findings
from pipeline.reports.text import number, percent
from pipeline.settings.space import ends
from pipeline.split import Array

Kind = Literal["overfits", "rare class", "underfits", "noise", "good", "none"]
TITLES: dict[Kind, str] = {
    "overfits": "It overfits",
    "rare class": "It misses the rarer classes",
    "underfits": "It underfits",
    "noise": "It finds little to learn",
    "good": "It fits well",
    "none": "",
}
WIDE_GAP = 2.0  # E_val over E_in
NEGLIGIBLE = 0.01  # of a constant's E_val
CLEAR_PATTERN = 2.5  # standard errors, which chance exceeds less than once in a hundred times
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
    """The first that applies, and the reason for it."""
    answer, got = found.answer, found.winner.metrics
    if "constant" not in answer.baselines or "E_in" not in got:
        return "none", ""
    E_in, E_val, constant = got["E_in"], got["E_val"], answer.baselines["constant"]
    errors = f"E_in is {number(E_in)} and E_val is {number(E_val)}"
    negligible = NEGLIGIBLE * abs(constant.E_val)
    wide = E_val > WIDE_GAP * E_in and E_val - E_in > negligible
    tuned = found.penalty in found.swept and not _wants_more_penalty(found)
    useless = E_val > 1.25 * constant.E_val and E_val > 1.25 * E_in
    if useless or (wide and not tuned):
        return (
            "overfits",
            f"{errors}: it does far better on the rows it learnt from than on others.",
        )
    right, recall = (1 - got.get(f"{key}_val", 1) for key in ("error_rate", "balanced_error"))
    aimed = answer.metric and answer.metric.name in ("balanced_error", "f1")
    if "balanced_error_val" in got and right - recall > NEGLECT and not aimed:
        return "rare class", (
            f"In validation it gets {percent(right)} of the rows right, but only "
            f"{percent(recall)} of the average class."
        )
    linear = answer.baselines.get("linear")
    if not wide and E_val > negligible:
        if found.pattern > CLEAR_PATTERN:
            return "underfits", f"{errors}, and it errs alike on similar rows: it misses a pattern."
        if linear and linear.ours_is == "worse" and E_in > linear.E_val:
            return "underfits", f"{errors}, both above a linear model's {number(linear.E_val)}."
    against = f"a constant's {number(constant.E_val)}"
    if constant.ours_is != "better":
        return "noise", f"{errors}, and it does not clearly beat {against}."
    if wide:
        return "good", f"{errors}, against {against}. More penalty does not improve on that gap."
    return (
        "good",
        f"{errors}, against {against}, with no clear sign of overfitting or underfitting.",
    )


def _wants_more_penalty(found: Findings) -> bool:
    """Whether λ lies at the top of its range."""
    lam = found.answer.lam
    return bool(lam and found.answer.widen and lam.best**2 > np.prod(ends(found.space["lam"])))
