"""The λ path: the winner's other settings along λ, with its random numbers and to its last step.

Early stopping does λ's job, so under it E_val is flat in λ and its minimum is luck. All that an
answer says of λ follows from the metrics of the path's runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from pipeline.core.result import Rule
from pipeline.core.settings.space import DOMAINS, Choice, Dimension, Interval, ends
from pipeline.core.trial import Fit
from pipeline.model import Array, portable
from pipeline.selection.bootstrap import Bootstrap
from pipeline.selection.curve import best_place, curve_with_band, in_range, smoother
from pipeline.selection.rules import winner

EDGE = 0.05  # the share of an interval, at each end, that counts as its edge
FLAT = 100  # a range this wide shows that little is to be gained past an edge
LOWEST, AS_GOOD, EARLY = "share_lowest", "share_as_good", "E_val_early"
CURVE = SMOOTH, SMOOTH_LOW, SMOOTH_HIGH = "smooth", "smooth_low", "smooth_high"
PATH_METRICS = LOWEST, AS_GOOD, EARLY, *CURVE


def lam_of(fit: Fit) -> float:
    return float(fit.params["lam"])


def points(dimension: Dimension, most: int) -> list[float]:
    """Up to `most` round values that span the dimension, about three to a factor of ten."""
    if isinstance(dimension, Choice):
        values = sorted(map(float, dimension.values))
        return [
            values[i] for i in sorted({i * (len(values) - 1) // (most - 1) for i in range(most)})
        ]
    low, high = ends(dimension)
    start, end = portable.log(np.array([low or high * 1e-4, high]))
    decades = (end - start) / portable.log(10.0)
    steps = next((n for n in (3, 2) if n * decades < most), 1) * decades
    count = int(np.clip(round(steps), min(most - 1, 6), most - 1))
    digits = 1 if decades > count / 4 else 2 if decades > count / 40 else 6
    inner = portable.exp(start + (end - start) * np.arange(low > 0, count) / count)
    return sorted({low, high} | {min(max(float(f"{lam:.{digits}g}"), low), high) for lam in inner})


def with_metrics(
    path: Sequence[Fit], dimension: Dimension, bootstrap: Bootstrap, smooth: bool
) -> list[Fit]:
    """Adds the path's metrics. A run at λ = 0 outside the dimension cannot be chosen."""
    runs = [fit for fit in path if fit.metrics and lam_of(fit) >= ends(dimension)[0]]
    extra: dict[int, dict[str, float]] = {id(fit): {} for fit in path}
    if runs:
        losses = np.array([fit.block_losses[-1] for fit in runs if fit.block_losses is not None])
        columns = [*bootstrap.shares(losses), *(_curve(runs, losses, bootstrap) if smooth else ())]
        for fit, values in zip(runs, np.transpose(columns).tolist(), strict=True):
            extra[id(fit)] |= zip((LOWEST, AS_GOOD, *CURVE), values, strict=False)
    for fit in (fit for fit in path if len(fit.score.curve) > 1):
        extra[id(fit)][EARLY] = fit.curves["E_val"][int(np.argmin(fit.score.curve))]
    return [replace(fit, metrics=fit.metrics | extra[id(fit)]) for fit in path]


def _curve(runs: Sequence[Fit], losses: Array, bootstrap: Bootstrap) -> Array:
    """A closed form takes no steps, and so has no noise of training to smooth away."""
    lams, errors = np.array([(lam_of(fit), fit.score.error) for fit in runs]).T
    weights = smoother(lams) if runs[0].score.step else np.eye(len(runs))
    curve = curve_with_band(errors, bootstrap.deviations(losses), weights)
    if not bootstrap.can_tell:
        curve[1], curve[2] = curve.min(), curve.max()
    return curve


def path_runs(path: Sequence[Fit]) -> list[Fit]:
    """The runs that λ is chosen among, in its order."""
    return sorted((fit for fit in path if LOWEST in fit.metrics), key=lam_of)


def has_curve(path: Sequence[Fit]) -> bool:
    """A path of format 2 has none, and keeps the λ and the range that its resamples gave."""
    return any(SMOOTH in fit.metrics for fit in path)


def curve_of(runs: Sequence[Fit]) -> Array:
    """[4, runs]: λ, the curve, and its band's two edges."""
    return np.array([[lam_of(fit), *(fit.metrics[key] for key in CURVE)] for fit in runs]).T


def best_by_rule(fits: Sequence[Fit], path: Sequence[Fit], rule: Rule) -> Fit:
    """The run that a rule makes `best`. Without a path, every rule goes by the search's trials."""
    runs = path_runs(path)
    if rule == "min" or not runs:
        return winner(fits, rule)
    if rule == "one_se" or not runs[0].score.step:
        return winner(runs, rule)
    if has_curve(runs):
        return runs[best_place(*curve_of(runs))]
    return runs[int(np.searchsorted(np.cumsum([fit.metrics[LOWEST] for fit in runs]), 0.75))]


def lam_range(path: Sequence[Fit]) -> tuple[float, float] | None:
    """The least and the greatest λ that do about as well as the best."""
    if not (runs := path_runs(path)):
        return None
    if has_curve(runs):
        near = in_range(*curve_of(runs)[1:3])
    else:
        best = best_by_rule(path, path, "path")
        near = np.array([fit is best or fit.metrics[AS_GOOD] >= 0.025 for fit in runs])
    lams = [*map(lam_of, compress(runs, near))]
    return lams[0], lams[-1]


@dataclass(frozen=True)
class RegularizationEffect:
    """E_val of the winner's other settings, under each kind of regularization that was run."""

    no_penalty: float | None
    early_stopping: float | None
    lam: float


def regularization_effect(path: Sequence[Fit]) -> RegularizationEffect | None:
    if not path_runs(path):
        return None
    free = next((fit.metrics for fit in path if lam_of(fit) == 0), {})
    return RegularizationEffect(
        free.get("E_val"), free.get(EARLY), best_by_rule(path, path, "path").score.E_val
    )


def widened(lam: float, dimension: Dimension) -> Dimension | None:
    """The dimension extended past the edge at which λ lies, if it lies at one that can move."""
    low, high = ends(dimension)
    if low == high:
        return None
    if isinstance(dimension, Choice):
        beyond: Sequence[float] = ()
        if lam == high:
            beyond = (high * 10, high * 100)
        elif lam == low > 0:
            beyond = (low / 100, low / 10)
        values = sorted({*map(float, dimension.values), *(float(f"{v:.3g}") for v in beyond)})
        return Choice(values=tuple(values)) if beyond else None
    position = (
        np.log(lam / low) / np.log(high / low) if dimension.log else (lam - low) / (high - low)
    )
    wider: Interval | None = None
    if position > 1 - EDGE:
        wider = replace(dimension, high=min(high * 100, DOMAINS["lam"].most))
    elif position < EDGE and low > 0:
        wider = replace(dimension, low=low / 100)
    return wider
