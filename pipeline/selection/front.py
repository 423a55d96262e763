"""Of several objectives: the trials that no other beats on all of them."""

from collections.abc import Sequence

import numpy as np

from pipeline.core.trial import Fit


def pareto_front(fits: Sequence[Fit]) -> list[int] | None:
    """Their numbers, best first by the first objective. None where there is only one objective."""
    scores = [fit.score for fit in fits if fit.score.values and fit.score.status == "complete"]
    front, values = [], np.zeros((0, len(scores[0].values) if scores else 0))
    for score in sorted(scores, key=lambda score: (score.values, score.trial.number)):
        if not ((values <= score.values).all(axis=1) & (values < score.values).any(axis=1)).any():
            front.append(score.trial.number)
            values = np.vstack([values, score.values])
    return front or None
