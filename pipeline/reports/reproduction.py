"""What `occam reproduce` prints."""

from typing import Any

from pipeline.core.trial import ERRORS
from pipeline.reports.text import FIRST, counted, symbol, table
from pipeline.selection.answer import Reproduction

MISMATCHES_SHOWN = 5


def reproduction_text(result: Reproduction) -> str:
    sides = old, new = result.recorded, result.answer.best
    rows: list[list[Any]] = [["", "recorded", "reproduced"], ["trial", old.trial, new.trial]]
    rows += [
        [symbol(k), *(str(side.params[k]) for side in sides)]
        for k in FIRST
        if k in old.params and k in new.params
    ]
    rows += [["step", old.step, new.step]]
    rows += [[key, *(str(side.metrics.get(key, "-")) for side in sides)] for key in ERRORS]
    count = counted(result.answer.trials, "trial")
    lines = [f"Study {result.answer.study}: retrained {count}", table(rows, "  ")]
    if result.environment:
        lines += ["This is not the recorded set-up:", *(f"  {c}" for c in result.environment)]
    if result.identical:
        lines.append(f"Reproduced: bit-identical errors in {count}.")
    elif result.reproduced:
        lines.append(f"Reproduced: the winner's errors agree within {100 * result.tolerance:g}%.")
        if result.answer.lam and old.params["lam"] != new.params["lam"]:
            lines.append("The best λ has moved, but lies in the recorded range.")
    else:
        found = result.mismatches
        lines += ["NOT reproduced:", *(f"  {line}" for line in found[:MISMATCHES_SHOWN])]
        if len(found) > MISMATCHES_SHOWN:
            lines.append(f"  and {len(found) - MISMATCHES_SHOWN} more")
    return "\n".join(lines)
