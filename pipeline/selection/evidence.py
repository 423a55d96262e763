"""What a study's choice is weighed against: its own optimism, simpler models, and other λ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.objectives.losses import Objective
from pipeline.selection.bootstrap import Bootstrap, Estimate
from pipeline.selection.rules import candidates, winner
from pipeline.split import Array
from pipeline.trial import Fit, HeldOut

MOST_GAIN = 0.25  # of E_val


@dataclass(frozen=True)
class Comparison:
    """A baseline's errors, and the 95% interval of how much lower our E_val is."""

    E_val: float
    E_out: float
    gain_low: float
    gain_high: float


@dataclass(frozen=True)
class Copies:
    """Test rows that copy training rows. E_out leaves them out, unless there are no others."""

    share: float
    E_out_all_rows: float


@dataclass(frozen=True)
class Evidence:
    """All that an answer needs beyond the trials and the λ path."""

    best_trial: int  # by the sweep's own rule
    members: Mapping[int, float]  # each trial's weight in the ensemble, if one was delivered
    raw: float  # the `Score.error` of the ensemble, or else the lowest of any trial
    corrected: Estimate  # its E_val, without the optimism of having been chosen
    ensemble_gain: float  # from averaging the folds' members
    baselines: Mapping[str, Comparison]
    lam_range: tuple[float, float] | None  # of a format 1 study, which has no path's runs
    test_copies: Copies | None
    tested: HeldOut  # the delivered model on the test rows, in full detail
    metric: Estimate | None  # as `corrected`, of `Score.error`, where a metric is set
    threshold: float | None


def compare(
    ours: Array, baselines: Mapping[str, Sequence[Fit]], bootstrap: Bootstrap
) -> dict[str, Comparison]:
    """Each baseline against our errors on the rows that each resample leaves out."""
    found = {}
    for name, rivals in baselines.items():
        if candidates(fit.score for fit in rivals):
            theirs = bootstrap.winners_errors(fit.block_losses for fit in rivals)
            best, gain = winner(rivals, "min"), bootstrap.gain(ours, theirs)
            assert best.final is not None
            found[name] = Comparison(best.score.E_val, best.final.E_out, gain.low, gain.high)
    return found


def ensemble_gain(objective: Objective, members: Array, y: Array, E_val: float) -> float:
    """How much lower an ensemble's error is than that of its members, which E_val scores.

    The gain comes from the members' disagreement, so it shows even on rows that they trained on.
    """
    apart, together = (
        objective.losses(o, y).mean() for o in (members, objective.ensemble(members))
    )
    return float(np.clip(apart - together, 0, MOST_GAIN * E_val))
