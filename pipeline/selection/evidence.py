"""What a study's choice is weighed against: its own optimism, simpler models, and other λ."""

from collections.abc import Mapping, Sequence

import numpy as np

from pipeline.core.losses import LossFunction
from pipeline.core.result import Comparison
from pipeline.core.trial import Fit
from pipeline.model import Array
from pipeline.selection.bootstrap import Bootstrap
from pipeline.selection.rules import candidates, winner

MOST_GAIN = 0.25  # of E_val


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


def ensemble_gain(loss: LossFunction, members: Array, y: Array, E_val: float) -> float:
    """How much lower an ensemble's error is than that of its members, which E_val scores.

    The gain comes from the members' disagreement, so it shows even on rows that they trained on.
    """
    apart, together = (loss.losses(o, y).mean() for o in (members, loss.ensemble(members)))
    return float(np.clip(apart - together, 0, MOST_GAIN * E_val))
