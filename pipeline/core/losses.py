"""The errors: squared error for regression and log loss for classification, with no penalty.

Outputs are [..., outputs, rows]: one value in the target's unit, or a logit for each class.
"""

from collections.abc import Sequence

import numpy as np

from pipeline.split import Array, Split

# Student's 97.5% quantile as a series in 1 / freedom, which spares importing scipy.
STUDENT_95 = (1.95996, 2.37227, 2.82250, 2.55585, 1.58953)


def log_probabilities(logits: Array) -> Array:
    shifted = logits - logits.max(axis=-2, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-2, keepdims=True))


def row_losses(outputs: Array, y: Array) -> Array:
    """[..., rows] from targets that broadcast to that shape."""
    if outputs.shape[-2] == 1:
        return (outputs[..., 0, :] - y) ** 2
    index = np.broadcast_to(y, outputs[..., 0, :].shape).astype(np.intp)[..., None, :]
    return -np.take_along_axis(log_probabilities(outputs), index, axis=-2)[..., 0, :]


def ensemble(outputs: Array) -> Array:
    """The members' mean value, or the log of their mean probabilities."""
    if outputs.shape[-2] == 1:
        return outputs.mean(axis=0)
    return np.logaddexp.reduce(log_probabilities(outputs), axis=0) - np.log(len(outputs))


def block_sums(losses: Sequence[Array], blocks: Sequence[Array], count: int) -> Array:
    """Each block's total validation loss, over all folds."""
    return np.bincount(np.concatenate(blocks), np.concatenate(losses), minlength=count)


def validation_error(losses: Sequence[Array]) -> tuple[float, float]:
    """The mean over folds and its standard error, which a single fold takes from its rows."""
    means = np.array([fold.mean() for fold in losses])
    draws = means if len(means) > 1 else losses[0]
    spread = draws.std(ddof=1) / np.sqrt(len(draws)) if len(draws) > 1 else 0.0
    return float(means.mean()), float(spread)


def out_of_sample(losses: Array, split: Split) -> float:
    """E_out from [..., test rows] losses, averaged over any members."""
    mean = np.average(losses, axis=-1, weights=split.test_weight).mean()
    return float(mean + split.noise_variance)


def interval(losses: Array, blocks: Array) -> tuple[float, float]:
    """A 95% interval for the expected loss, from rows that are independent between blocks.

    Losses are positive and skewed to the right, which makes mean ± 1.96 s.e. fall short above.
    So the interval is taken on the log scale, with Student's quantile at the degrees of freedom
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
    quantile = sum(term / freedom**power for power, term in enumerate(STUDENT_95))
    factor = float(np.exp(quantile * np.sqrt(squares * n / (n - 1)) / len(losses) / mean))
    return mean / factor, mean * factor


def auc(scores: Array, positive: Array) -> float:
    """The chance that a positive row scores above a negative one, ties counting half."""
    negatives = np.sort(scores[~positive])
    below = sum(np.searchsorted(negatives, scores[positive], side) for side in ("left", "right"))
    return float(np.mean(below) / (2 * len(negatives)))


def class_metrics(logits: Array, y: Array, suffix: str) -> dict[str, float]:
    """The error rate, and the AUC averaged over each present class against the rest."""
    if len(logits) == 1:
        return {}
    metrics = {f"error_rate_{suffix}": float(np.mean(logits.argmax(axis=0) != y))}
    present = np.unique(y).astype(int)
    if len(present) > 1:
        scores = log_probabilities(logits)
        metrics[f"auc_{suffix}"] = float(np.mean([auc(scores[c], y == c) for c in present]))
    return metrics


def test_metrics(members: Array, delivered: Array, split: Split) -> dict[str, float]:
    """The members' mean E_out, and under `final/` that of the model the trial would deliver."""
    y = split.scored[0].test.y
    losses = row_losses(delivered, y)
    final = {"E_out": out_of_sample(losses, split)}
    exact = split.test_weight is not None
    bounds = (final["E_out"],) * 2 if exact else interval(losses, split.test_block)
    final["E_out_low"], final["E_out_high"] = bounds
    final |= class_metrics(delivered, y, "out")
    each = [class_metrics(member, y, "out") for member in members]
    return {
        "E_out": out_of_sample(row_losses(members, y), split),
        **{key: float(np.mean([member[key] for member in each])) for key in each[0]},
        **{f"final/{key}": value for key, value in final.items()},
    }
