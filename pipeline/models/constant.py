"""The constant predictor, which any model worth having must beat."""

import numpy as np

from pipeline.objectives.scoring import Scorer
from pipeline.split import Split
from pipeline.trial import Fit, Trial


def constant(split: Split) -> Fit:
    """Each fold predicts the best constant for its training rows."""
    scorer, folds = Scorer(split), split.scored
    guesses = np.array([scorer.objective.constant(fold.train.y) for fold in folds])[..., None]
    val = [guess.repeat(len(fold.val), axis=1) for guess, fold in zip(guesses, folds, strict=True)]
    if not split.folds:  # leave-one-out: leaving a row out moves the mean away from it
        val = [val[0] + (val[0] - split.refit.val.y) / (len(split.refit.val) - 1)]
    test = guesses.repeat(len(folds[0].test), axis=2)
    return scorer.exact_fit(Trial(0, {}), val, test, scorer.objective.ensemble(test))
