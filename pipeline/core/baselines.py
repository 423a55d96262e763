"""The constant predictor, which any model worth having must beat."""

import numpy as np

from pipeline.core import losses
from pipeline.split import Array, Split
from pipeline.trial import Fit, Score, Trial


def constant(split: Split) -> Fit:
    """Each fold predicts its training rows' mean, or their class shares with half a row added."""
    folds = split.scored

    def outputs(y: Array, rows: int) -> Array:
        if split.classes:
            value = np.log(np.bincount(y.astype(np.intp), minlength=split.classes) + 0.5)
        else:
            value = y.mean(keepdims=True)
        return np.repeat(value[:, None], rows, axis=1)

    val = [losses.row_losses(outputs(f.train.y, len(f.val)), f.val.y) for f in folds]
    if not split.folds:  # leaving a row out moves the mean away from it
        val = [val[0] * (len(val[0]) / (len(val[0]) - 1)) ** 2]
    test = np.stack([outputs(fold.train.y, len(fold.test)) for fold in folds])
    E_val, se = losses.validation_error(val)
    metrics = {"E_val": E_val} | losses.test_metrics(test, losses.ensemble(test), split)
    blocks = losses.block_sums(val, [fold.val_block for fold in folds], split.blocks)
    return Fit(Score(Trial(0, {}), "complete", E_val, se), metrics, block_losses=blocks[None])
