"""A grid that was run with several seeds: each cell's mean errors, and the best λ among them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.core.result import Result
from pipeline.core.trial import Fit
from pipeline.reports.listing import filled_table
from pipeline.reports.text import plus_minus, symbol

MOST_SHOWN = 300


def over_cells(grids: Sequence[Result]) -> dict[str, Any]:
    """`cells`, and in `best_lam` the one that validates best for each value of the other keys.

    A cell's figures are of the seeds in which it finished. It can be best only if that is all.
    """
    swept = grids[0].goal.swept
    fits: dict[Any, list[Fit]] = defaultdict(list)
    for fit in (fit for grid in grids for fit in grid.trials):
        params = tuple((key, fit.params[key]) for key in swept if key in fit.params)
        fits[params] += [fit] * (fit.score.status == "complete")
    cells = {
        params: _cell(dict(params), own, grids[0].goal.figures) for params, own in fits.items()
    }
    paths = defaultdict(list)
    for params, own in fits.items():
        if "lam" in dict(params) and len(own) == len(grids):
            others = tuple(pair for pair in params if pair[0] != "lam")
            paths[others].append((sum(fit.score.error for fit in own), cells[params]))
    best = [min(path, key=lambda pair: pair[0])[1] for path in paths.values()]
    return {"cells": [*cells.values()], "best_lam": best}


def _cell(params: dict[str, Any], fits: Sequence[Fit], keys: Sequence[str]) -> dict[str, Any]:
    errors = {k: [fit.metrics[k] for fit in fits if k in fit.metrics] for k in keys}
    errors = {k: v for k, v in errors.items() if v and all(map(math.isfinite, v))}
    return {
        "params": params,
        "seeds": len(fits),
        "mean": {key: statistics.fmean(values) for key, values in errors.items()},
        "se": {
            key: statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None
            for key, values in errors.items()
        },
    }


def cells_text(summaries: Sequence[Mapping[str, Any]]) -> list[str]:
    """A paragraph for each table."""
    titles = {"cells": "Each cell", "best_lam": "The λ that validates best"}
    said = []
    for key, title in titles.items():
        rows = [
            summary["settings"]
            | {symbol(name): value for name, value in cell["params"].items()}
            | {"seeds": cell["seeds"]}
            | {name: plus_minus(mean, cell["se"][name]) for name, mean in cell["mean"].items()}
            for summary in summaries
            for cell in summary.get(key, ())
        ]
        if len(rows) > MOST_SHOWN:
            said.append(f"{title}: --json prints the {len(rows):,} rows.")
        elif rows:
            said.append(f"{title}, as mean ± standard error over the seeds:\n{filled_table(rows)}")
    return said
