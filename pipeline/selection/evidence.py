"""What a study's choice is weighed against: its own optimism, simpler models, and other λ."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.objectives.losses import Objective
from pipeline.selection.bootstrap import Bootstrap, Estimate
from pipeline.selection.rules import candidates, winner
from pipeline.split import Array
from pipeline.trial import Fit

MOST_GAIN = 0.25  # of E_val


@dataclass(frozen=True)
class Comparison:
    """A baseline's errors, and the 95% interval of how much lower the best trial's E_val is."""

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
    """All that an answer needs beyond the trials. Under any rule, it is of the lowest E_val."""

    delivered_trial: int
    lowest_E_val: float
    corrected: Estimate  # that E_val without the optimism of having been chosen
    ensemble_gain: float
    baselines: Mapping[str, Comparison]
    lam_range: tuple[float, float] | None
    test_copies: Copies | None


def compare(
    fits: Iterable[Fit], baselines: Mapping[str, Sequence[Fit]], bootstrap: Bootstrap
) -> tuple[Estimate, dict[str, Comparison]]:
    """The corrected E_val of the choice among `fits`, and its paired gain over each baseline."""

    def held_out(among: Iterable[Fit]) -> Array:
        return bootstrap.winners_errors(f.block_losses for f in among if f.block_losses is not None)

    ours, found = held_out(fits), {}
    for name, rivals in baselines.items():
        if candidates(fit.score for fit in rivals):
            best, gain = winner(rivals, "min"), bootstrap.gain(ours, held_out(rivals))
            assert best.final is not None
            found[name] = Comparison(best.score.E_val, best.final.E_out, gain.low, gain.high)
    return Estimate.of(ours), found


def ensemble_gain(objective: Objective, members: Array, y: Array, E_val: float) -> float:
    """How much lower an ensemble's error is than that of its members, which E_val scores.

    The gain comes from the members' disagreement, so it shows even on rows that they trained on.
    """
    apart, together = (
        objective.losses(o, y).mean() for o in (members, objective.ensemble(members))
    )
    return float(np.clip(apart - together, 0, MOST_GAIN * E_val))
