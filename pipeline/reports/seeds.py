"""Means and standard deviations of studies that differ only in their seeds."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.core.result import Result
from pipeline.reports.cells import cells_text, over_cells
from pipeline.reports.listing import filled_table, heading, results
from pipeline.reports.text import plus_minus
from pipeline.selection.answer import answer, to_json

SEEDS = {"seed", "data.seed"}


def over_seeds(
    studies: Sequence[Result], varied: Sequence[Mapping[str, str]]
) -> list[dict[str, Any]]:
    """One entry for each combination of the other keys, or none unless a seed was `varied`."""
    groups = defaultdict(list)
    for study, these in zip(studies, varied, strict=True):
        if these.keys() & SEEDS:
            groups[tuple(pair for pair in these.items() if pair[0] not in SEEDS)].append(study)
    return [_summary(dict(others), group) for others, group in groups.items()]


def _summary(settings: dict[str, str], group: Sequence[Result]) -> dict[str, Any]:
    studies, grid = (
        [to_json(answer(r)) for r in group],
        group[0].settings["sampler"]["kind"] == "grid",
    )
    one_lam = not grid or set(group[0].goal.swept) <= {"lam"}  # or else each size has its own
    lams = [study["lam"]["best"] for study in studies if study["lam"] and one_lam]
    found = [results(study) for study in studies]
    found += [{"log10_lam": math.log10(lam)} for lam in lams if lam]
    columns = defaultdict(list)
    for key, value in (pair for result in found for pair in result.items()):
        if value is not None and math.isfinite(value):
            columns[key].append(value)
    return {
        "settings": settings,
        "studies": [study["study"] for study in studies],
        "mean": {key: statistics.fmean(values) for key, values in columns.items()},
        "sd": {key: statistics.stdev(v) if len(v) > 1 else None for key, v in columns.items()},
        "lam_zero": lams.count(0),  # these have no place on the log scale
    } | (over_cells(group) if grid else {})


def seeds_text(summaries: Sequence[Mapping[str, Any]]) -> str:
    rows = []
    for summary in summaries:
        row = {**summary["settings"], "seeds": len(summary["studies"])}
        for key, mean in summary["mean"].items():
            sd = summary["sd"][key]
            if key == "log10_lam":
                row |= {"λ": float(f"{10**mean:.2g}"), "log10 λ": plus_minus(f"{mean:.2f}", sd)}
            else:
                row[heading(key)] = plus_minus(mean, sd)
        rows.append(row | {"seeds with λ = 0": summary["lam_zero"] or None})
    winners = f"The studies, as mean ± standard deviation over the seeds:\n{filled_table(rows)}"
    return "\n\n".join([*cells_text(summaries), winners])
