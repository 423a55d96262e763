"""Greedy ensemble selection (Caruana et al., 2004) over out-of-fold predictions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from pipeline.core.losses import LogLoss, LossFunction, SquaredError
from pipeline.core.scoring import Scorer, predicted_rows
from pipeline.core.trial import Fit, Score
from pipeline.model import Array
from pipeline.model.portable import weighted_sums
from pipeline.selection.bootstrap import Bootstrap
from pipeline.selection.by_metric import OutOfFold

CONTENDERS = 32  # the best trials, which an ensemble chooses among
ROUNDS = 20
MOST_GAIN = 0.25  # of E_val
BITS = 17  # of a residual, so that sums of products of two are exact in any order


def contenders(scores: Iterable[Score]) -> list[Score]:
    usable = (score for score in scores if np.isfinite(score.error))
    return sorted(usable, key=lambda score: (score.error, score.trial.number))[:CONTENDERS]


def ever_contenders(scores: Iterable[Score], wave: int) -> set[int]:
    """The trials that were contenders when their wave ended. Only these keep their predictions."""
    numbers: set[int] = set()
    leading: list[Score] = []
    in_order = sorted(scores, key=lambda score: score.trial.number)
    for _, its_own in groupby(in_order, lambda score: score.trial.number // wave):
        leading = contenders([*leading, *its_own])
        numbers |= {score.trial.number for score in leading}
    return numbers


def greedy(grams: Array) -> Array:
    """[problems, models]: how often each model is picked, when the loss of shares w is wᵀGw.

    Each round adds, with replacement, the model that most lowers the loss of the mean.
    """
    problems, own = np.arange(len(grams)), np.diagonal(grams, axis1=1, axis2=2)
    picks, shared = np.zeros(own.shape), np.zeros(own.shape)
    for _ in range(ROUNDS):
        chosen = (2 * shared + own).argmin(axis=1)
        picks[problems, chosen] += 1
        shared += grams[problems, chosen]
    return picks


@dataclass(frozen=True)
class Selected:
    shares: Array  # of each fit in the pool
    error: float
    held_out: Array  # each resample's error, for the ensemble that it picks, on the rows left out


def select(pool: Sequence[Fit], scorer: Scorer, bootstrap: Bootstrap) -> Selected:
    split = scorer.split
    usual = LogLoss(split.classes) if split.classes else SquaredError()
    loss = scorer.loss if isinstance(scorer.loss, SquaredError | LogLoss) else usual
    rows = predicted_rows(split)
    y, blocks, weight = scorer.val.y[rows], scorer.blocks[rows], scorer.val.weight
    order, sizes = np.argsort(blocks, kind="stable"), np.bincount(blocks, minlength=split.blocks)
    outputs = [fit.predictions for fit in pool if fit.predictions is not None]
    values = np.array([loss.additive(own, y) for own in outputs])[:, order]

    residuals = loss.residuals(values) * (1 if weight is None else np.sqrt(weight[rows][order]))
    # A model that is far worse than the best on some row must not set the scale for the rest.
    limit = 4 * np.abs(residuals).max(axis=1).min()
    whole = np.rint(np.ldexp(residuals.clip(-limit, limit), BITS - np.frexp(limit)[1]))
    grams = np.array([part @ part.T for part in np.split(whole, sizes.cumsum()[:-1], axis=1)])
    counts = np.vstack([np.ones(split.blocks), bootstrap.drawn])  # all rows, then each resample
    picks = greedy((counts @ grams.reshape(len(grams), -1)).reshape(-1, len(pool), len(pool)))

    # An ensemble's error is its members' mean error, less what averaging them gains. Each resample
    # chooses the members' stopping steps anew, as those were chosen on the same rows.
    apart = np.array([bootstrap.winners_errors([fit.block_losses]) for fit in pool]).T
    floored = split.never_negative and any(own.min() < 0 for own in outputs)
    if scorer.measure or weight is not None or loss is not scorer.loss or floored:
        shares, error, gain = OutOfFold(pool, scorer, bootstrap).choose(picks / ROUNDS)
        return Selected(shares, error, (apart * shares).sum(axis=1) - gain)
    losses, gains = loss.additive_losses(values), []
    for first in range(0, len(bootstrap.drawn), 100):
        own = picks[1:][first : first + 100]
        left = bootstrap.left[first : first + 100, blocks[order]]
        together = loss.additive_losses(weighted_sums(own, values.T) / ROUNDS)
        gain = (weighted_sums(own, losses.T) / ROUNDS - together) * left
        gains.append(gain.sum(axis=1) / np.maximum(left.sum(axis=1), 1))
    held_out = (picks[1:] * apart).sum(axis=1) / ROUNDS - np.concatenate(gains)
    E_val = loss.additive_losses(weighted_sums(picks[:1], values.T) / ROUNDS).mean()
    return Selected(picks[0] / ROUNDS, float(E_val), held_out)


def ensemble_gain(loss: LossFunction, members: Array, y: Array, E_val: float) -> float:
    """How much lower an ensemble's error is than that of its members, which E_val scores.

    The gain comes from the members' disagreement, so it shows even on rows that they trained on.
    """
    apart, together = (loss.losses(o, y).mean() for o in (members, loss.ensemble(members)))
    return float(np.clip(apart - together, 0, MOST_GAIN * E_val))
