"""Several studies as one table of text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.reports.text import ERRORS, FIRST, span, symbol, table

SETTINGS_SHOWN = 3


def studies_text(studies: Sequence[Mapping[str, Any]], store: Path) -> str:
    if not studies:
        return f"There is no study in {store}. Run `occam sweep`, or give store=DIR."
    keys = ("study", "status", "trials", "model", "lam", *ERRORS)
    rows = [[*map(study.get, keys), study["swept"][:16].replace("T", " ")] for study in studies]
    return table([[*map(symbol, keys), "swept"], *rows])


def comparison_text(comparison: Mapping[str, Any]) -> str:
    studies = comparison["studies"]
    settings = list(studies[0]["settings"])
    shown, others = settings[:SETTINGS_SHOWN], settings[SETTINGS_SHOWN:]
    params = [key for key in FIRST if any(key in study["best"]["params"] for study in studies)]
    rows: list[list[Any]] = [
        [
            "study",
            *(key.removesuffix(".kind") for key in shown),
            *("best λ" if key == "lam" else key for key in params),
            *ERRORS,
            "delivered E_out",
            "near-best λ",
        ]
    ]
    for study in studies:
        best = study["best"]
        rows.append(
            [
                study["study"],
                *(study["settings"][key] for key in shown),
                *map(best["params"].get, params),
                *map(best.get, ERRORS),
                study["final"]["E_out"],
                span(study["lam_range"]) if study["lam_range"] else None,
            ]
        )
    lines = [table(rows)]
    if others:
        lines.append(f"They also differ in {', '.join(others)}.")
    if not comparison["same_data"]:
        lines.append("Their data differ, so a lower error need not mean a better model.")
    if edge := [study["study"] for study in studies if study["widen"]]:
        lines.append(f"λ is at the edge of its range in {', '.join(edge)}.")
    if failed := comparison.get("failed"):
        lines.append(f"Did not finish: {', '.join(failed)}.")
    return "\n".join(lines)
