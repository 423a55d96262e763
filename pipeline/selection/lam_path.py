"""The λ path: the winner's other settings, trained along λ with the same random numbers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline import portable
from pipeline.selection.bootstrap import Bootstrap
from pipeline.settings.space import DOMAINS, Choice, Dimension, Interval, ends
from pipeline.trial import Fit

EDGE = 0.05  # the share of an interval, at each end, that counts as its edge


def lam_of(fit: Fit) -> float:
    return float(fit.score.trial.params["lam"])


def points(dimension: Dimension, best: float, count: int) -> list[float]:
    """About `count` values of λ that span the dimension, closer together near the best."""
    if isinstance(dimension, Choice):
        values = sorted(map(float, dimension.values))
        return [values[i] for i in np.unique(np.linspace(0, len(values) - 1, count).astype(int))]
    low, high = ends(dimension)
    floor = low or min(best or high, high * 1e-4)
    centre, span = portable.log(max(best, floor)), portable.log(np.array([floor, high]))
    below = round(count * (0.25 + 0.5 * (centre - span[0]) / (span[1] - span[0])))
    shares = [np.arange(1, n + 1) / n for n in (below, count - below)]
    logs = [centre + (end - centre) * s * np.sqrt(s) for end, s in zip(span, shares, strict=True)]
    return sorted({float(f"{lam:.3g}") for lam in portable.exp(np.concatenate(logs))} | {low})


def lam_range(path: Sequence[Fit], bootstrap: Bootstrap) -> tuple[float, float] | None:
    """The least and greatest λ on the path that validation cannot tell from the best."""
    if len(path) < 2:
        return None
    at_stop = [
        blocks[blocks.sum(axis=1).argmin()]
        for blocks in (fit.block_losses for fit in path)
        if blocks is not None
    ]
    lams = np.array([lam_of(fit) for fit in path])[bootstrap.indistinguishable(np.array(at_stop))]
    return float(lams.min()), float(lams.max())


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
