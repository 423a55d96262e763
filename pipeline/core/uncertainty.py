"""How sure a mean loss is."""

from collections.abc import Sequence

import numpy as np

from pipeline.model import Array, portable

# Student's 97.5% quantile as a series in 1 / freedom, which spares importing scipy.
STUDENT_95 = (1.95996, 2.37227, 2.82250, 2.55585, 1.58953)


def validation_error(losses: Sequence[Array]) -> tuple[float, float]:
    """The mean over folds and its standard error, which a single fold takes from its rows."""
    means = np.array([fold.sum() / len(fold) for fold in losses])
    draws = means if len(means) > 1 else losses[0]
    spread = draws.std(ddof=1) / np.sqrt(len(draws)) if len(draws) > 1 else 0.0
    return float(means.mean()), float(spread)


def interval(losses: Array, blocks: Array, positive: bool = True) -> tuple[float, float]:
    """A 95% interval for the expected loss, from rows that are independent between blocks.

    `positive` losses are skewed to the right, which makes mean ± 1.96 s.e. fall short above.
    So their interval is taken on the log scale, with Student's quantile at the degrees of freedom
    that the losses' kurtosis leaves to their variance.
    """
    mean = float(losses.mean())
    counts = np.bincount(blocks)
    residuals = np.bincount(blocks, losses - mean)[counts > 0]
    n, squares = len(residuals), float((residuals**2).sum())
    if n < 2 or not 0 < squares < np.inf:
        return mean, mean
    excess = float(((residuals**2 / squares) ** 2).sum()) - 1 / n
    freedom = min(n - 1.0, 2 / max(excess, 1e-12))
    quantile = portable.polynomial(1 / freedom, STUDENT_95)
    margin = float(quantile * np.sqrt(squares * n / (n - 1)) / len(losses))
    if not (positive and mean > 0):
        return mean - margin, mean + margin
    factor = float(portable.exp(margin / mean))
    return mean / factor, mean * factor
