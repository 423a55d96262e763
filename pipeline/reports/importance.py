"""Which settings the trials' validation errors depend on."""

from collections.abc import Sequence

import numpy as np

from pipeline.core.settings.space import Value
from pipeline.core.trial import Score
from pipeline.model import Array
from pipeline.reports.text import number

GROUPS = 5


def groups(values: Sequence[Value], most: int) -> tuple[Array, list[str]]:
    """Each value's group, and the groups' names. Numbers fall into at most `most` quantiles."""
    if any(isinstance(value, str | bool) for value in values):
        names, index = np.unique([number(value) for value in values], return_inverse=True)
        return index, names.tolist()
    given = np.array(values)
    edges = np.unique(given)
    if len(edges) > most:
        edges = np.unique(np.quantile(given, np.arange(1, most + 1) / most, method="lower"))
    index = np.searchsorted(edges, given)
    ends = ((given[index == i].min().item(), top) for i, top in enumerate(edges.tolist()))
    return index, [number(a) if a == b else f"{number(a)} to {number(b)}" for a, b in ends]


def importances(scores: Sequence[Score], keys: Sequence[str]) -> dict[str, float]:
    """The share of the variance in the error's rank that each key explains alone, greatest first.

    It is Kruskal and Wallis's effect size (H − k + 1) / (n − k) over k groups of the key's
    values, whose mean is 0 for a key without effect. Diverged trials rank last.
    """
    found = dict.fromkeys(keys, 0.0)
    for key in keys:
        if not (having := [score for score in scores if key in score.trial.params]):
            continue
        errors = np.array([score.error for score in having])
        ranks = np.add(*(np.searchsorted(np.sort(errors), errors, s) for s in ("left", "right")))
        index, names = groups([score.trial.params[key] for score in having], GROUPS)
        if ranks.var() > 0 and len(ranks) > len(names):
            means = np.bincount(index, ranks) / np.bincount(index)
            within = ((ranks - means[index]) ** 2).sum() / (len(ranks) - len(names))
            found[key] = max(0.0, float(1 - within / ranks.var(ddof=1)))
    return dict(sorted(found.items(), key=lambda item: -item[1]))
