"""Whether the winner overfits or underfits, and what to try next.

Advice steers the next sweep, so it rests on E_in and E_val alone, and never on a test error.
"""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from pipeline.reports.findings import SIZES, Findings
from pipeline.reports.text import counted, number
from pipeline.selection.rules import candidates
from pipeline.settings.space import ends

WIDE_GAP, NARROW_GAP = 0.2, 0.1  # E_val − E_in, as a share of E_val
NEGLIGIBLE = 0.01  # of a constant's E_val

Step = tuple[str, str]  # why, and the override to add, if there is one


@dataclass(frozen=True)
class Advice:
    verdict: str
    reason: str
    steps: list[Step]


def advise(found: Findings) -> Advice:
    score, baselines = found.winner.score, found.answer.baselines
    E_in, E_val, constant = found.winner.metrics["E_in"], score.E_val, baselines["constant"]
    gap, negligible = E_val - E_in, NEGLIGIBLE * constant.E_val
    errors = f"E_in is {number(E_in)} and E_val is {number(E_val)} ± {number(score.E_val_se)}"
    limits, steps = list(_limits(found)), list(_search_steps(found))
    beaten = _linear_is_better(found)
    if gap > max(WIDE_GAP * E_val, 2 * score.E_val_se, negligible):
        reason = (
            f"{errors}: it does clearly better on the rows that it learnt from than on others. It "
            "may still be the best trade that these rows allow."
        )
        return Advice("It overfits its training rows", reason, [*steps, *_restraints(found)])
    if constant.ours_is != "better":
        reason = (
            f"{errors}, which is not clearly below a constant's {number(constant.E_val)}. "
            "Either the model is too stiff, or the inputs say little about the target."
        )
        return Advice("It underfits, or there is little to learn", reason, [*limits, *steps])
    if gap < NARROW_GAP * E_val and E_val > negligible and (limits or beaten):
        sign = "a linear model does better" if beaten else "it used all the room that it was given"
        reason = f"{errors}: it fits its own rows hardly better than others, and {sign}."
        return Advice("It may underfit", reason, [*limits, *steps])
    reason = (
        f"{errors}, against {number(constant.E_val)} for a constant. The gap is small or "
        "within validation's noise. Errors alone cannot tell how much of the rest is noise."
    )
    room = limits if E_val > negligible else []
    return Advice("No clear sign of overfitting or underfitting", reason, [*room, *steps])


def _linear_is_better(found: Findings) -> bool:
    linear = found.answer.baselines.get("linear")
    return linear is not None and linear.ours_is == "worse"


def _limits(found: Findings) -> Iterator[Step]:
    """The bounds of the space that the winner is up against."""
    score, params = found.leader.score, found.leader.score.trial.params
    if "iterations" in params and score.step >= 0.9 * (most := ends(found.space["iterations"])[1]):
        yield (
            "It used nearly all the steps allowed. Allow more.",
            f"space.iterations={3 * most:.0f}",
        )
    for key in SIZES:
        size = params.get(key)
        if isinstance(size, int) and size == ends(found.space[key])[1]:
            more = f"{size},{size + 1},{size + 2}" if key == "depth" else f"{size},{2 * size or 1}"
            yield f"No {key} above the winner's {size} was tried.", f"space.{key}={more}"
    if found.config["model"]["kind"] == "linear":
        yield "A network can follow what a straight line cannot.", "model=mlp"


def _restraints(found: Findings) -> Iterator[Step]:
    answer = found.answer
    if found.penalty == "lam" and "lam" not in found.swept:
        yield "λ was fixed. Sweep it.", shlex.quote("space.lam=tag(log,interval(1e-4,100))")
    if answer.rules["one_se"].trial != answer.best.trial:
        yield "A more regularised model is within one standard error of it.", "rule=one_se"
    yield "More rows narrow the gap more surely than any setting.", ""


def _search_steps(found: Findings) -> Iterator[Step]:
    answer, count = found.answer, len(found.fits)
    if answer.widen:
        yield "The best λ is at the edge of its range. Widen it.", shlex.quote(answer.widen)
    if _linear_is_better(found):
        linear = found.config["model"]["kind"] == "linear"
        yield "A tuned linear model has a clearly lower E_val.", "" if linear else "model=linear"
    if (trees := answer.baselines.get("boosting")) and trees.ours_is == "worse":
        yield "Boosted trees have a clearly lower E_val, and may suit this table better.", ""
    if (diverged := count - len(found.measured)) > count / 10:
        yield f"{counted(diverged, 'trial')} diverged. Lower the top of space.lr.", ""
    if count < found.config["trials"]:
        yield "The timeout ended the search. Run the same command again to carry on.", ""
    elif found.swept and found.config["sampler"]["kind"] != "grid":
        lowest = answer.rules["min"]
        early = candidates(fit.score for fit in found.fits[: count * 3 // 4])
        if all(score.E_val > lowest.metrics["E_val"] + lowest.E_val_se for score in early):
            yield (
                "The search ended soon after its best find. Extend it.",
                f"trials={2 * count + 16}",
            )
