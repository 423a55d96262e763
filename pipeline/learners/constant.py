"""The constant predictor, which any model worth having must beat."""

import numpy as np

from pipeline.core.scoring import Scorer
from pipeline.core.split import Split
from pipeline.core.trial import Fit, Trial


def constant(split: Split) -> Fit:
    """Each fold predicts the best constant for its training rows."""
    scorer, folds = Scorer(split), split.scored
    loss = scorer.loss
    guesses = np.array([loss.constant(f.train.y, f.train.weight) for f in folds])[..., None]
    val = [guess.repeat(len(fold.val), axis=1) for guess, fold in zip(guesses, folds, strict=True)]
    if not split.folds:  # leave-one-out: leaving a row out moves the mean away from it
        rows = split.every_row.val
        weight = np.ones(len(rows)) if rows.weight is None else rows.weight
        val = [val[0] + (val[0] - loss.targets(rows.y)) * weight / (weight.sum() - weight)]
    test = guesses.repeat(len(folds[0].test), axis=2)
    return scorer.exact_fit(Trial(0, {}), val, test, loss.ensemble(test))
