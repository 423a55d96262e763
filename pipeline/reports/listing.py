"""Several studies as one table of text."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.core.settings.code import CODE_ARGUMENTS
from pipeline.core.trial import ERRORS
from pipeline.reports.text import number, ordered, span, symbol, table

SETTINGS_SHOWN = 3
PARAMS_SHOWN = 4
LONGEST_TEXT = 48


def filled_table(*parts: Sequence[Mapping[str, Any]]) -> str:
    """Lists of rows side by side, with a column for each key that has a value in some row."""
    columns = [
        [key, *(row.get(key) for row in rows)]
        for rows in parts
        for key in dict.fromkeys(key for row in rows for key in row)
        if any(row.get(key) is not None for row in rows)
    ]
    return table(list(zip(*columns, strict=True)))


def _one_line(text: str | None) -> str | None:
    line = " ".join("".join(c if c.isprintable() else " " for c in text or "").split())
    return f"{line[: LONGEST_TEXT - 3]}..." if len(line) > LONGEST_TEXT else line or None


def studies_text(studies: Sequence[Mapping[str, Any]], store: Path) -> str:
    if not studies:
        return f"There is no study in {store}. Run `occam sweep`, or give store=DIR."
    return filled_table(list(map(_listed, studies)))


def _listed(study: Mapping[str, Any]) -> dict[str, Any]:
    figures, tags = study.get("figures", {}).items(), study.get("tags") or {}
    return {
        **{key: study.get(key) for key in ("study", "status", "trials", "model")},
        "λ": study.get("lam"),
        "figures": ", ".join(f"{name} {number(v)}" for name, v in figures if v is not None) or None,
        "swept": study["swept"][:16].replace("T", " "),
        "tags": _one_line(" ".join(f"{key}={value}" for key, value in tags.items())),
        "note": _one_line(study.get("note")),
    }


def results(answer: Mapping[str, Any]) -> dict[str, float | None]:
    """The delivered model on the test rows, and the winner's errors."""
    metric, best = answer["metric"], answer["best"]
    keys = [key for key in best if answer["front"] and re.fullmatch(r"values_\d+", key)]
    keys = keys or [*([f"{metric['name']}_val"] if metric else []), *ERRORS]
    return {
        **({f"delivered_{metric['name']}": metric["out"]} if metric else {}),
        "delivered_E_out": answer["final"] and answer["final"]["E_out"],
        **{key: best.get(key) for key in keys},
    }


def heading(key: str) -> str:
    """Of one of `results`."""
    if not key.startswith("delivered_"):
        return f"winner's {key}"
    return key.replace("_", " ", 1).removesuffix("_out") + "_out"


def _compared(study: Mapping[str, Any], settings: Sequence[str]) -> dict[str, Any]:
    """An objective's keys are its own, so none of them is known to matter most."""
    brief = study["final"] is not None and "objective" not in study["code"]
    params = ordered(study["best"]["params"], brief)[:PARAMS_SHOWN]
    code = {f"{CODE_ARGUMENTS[key]}.source": (key, named) for key, named in study["code"].items()}
    row = {"study": study["study"]}
    for key in settings:
        if (value := study["settings"][key]) and key in code:  # a digest, of code that has a name
            row[code[key][0]] = f"{code[key][1]} ({value[:6]})"
        else:
            row[key.removesuffix(".kind")] = value
    return row | {f"best {symbol(key)}": value for key, value in params}


def comparison_text(comparison: Mapping[str, Any]) -> str:
    studies = comparison["studies"]
    settings = list(studies[0]["settings"])
    shown, others = settings[:SETTINGS_SHOWN], settings[SETTINGS_SHOWN:]
    chosen = [_compared(study, shown) for study in studies]
    ranges = [{"near-best λ": study["lam_range"] and span(study["lam_range"])} for study in studies]
    figures = [{heading(key): value for key, value in results(s).items()} for s in studies]
    lines = [filled_table(chosen, figures, ranges)]
    if others:
        lines.append(f"They also differ in {', '.join(others)}.")
    if not comparison["same_data"]:
        lines.append("Their data differ, so a lower error need not mean a better model.")
    if edge := [study["study"] for study in studies if study["widen"]]:
        lines.append(f"λ is at the edge of its range in {', '.join(edge)}.")
    if failed := comparison.get("failed"):
        lines.append(f"Did not finish: {', '.join(failed)}.")
    return "\n".join(lines)
