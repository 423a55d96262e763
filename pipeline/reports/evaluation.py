"""What `occam evaluate` prints."""

from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.reports import text
from pipeline.reports.text import counted, criterion, number, percent
from pipeline.selection.answer import OfClass

MOST_CLASSES = 10


def evaluation_text(result: Mapping[str, Any]) -> str:
    parts = ["\n".join(_study(own)) for own in result.get("studies", [result])]
    if gap := result.get("difference"):
        first, second = (own["study"] for own in result["studies"])
        verdict = f"{gap['better']} is" if gap["better"] else "Neither is"
        by, spread = criterion(gap["by"]), text.spread(gap["interval"])
        parts.append(
            f"{verdict} clearly better on these {counted(gap['rows'], 'row')}. The {by} of "
            f"{second} less that of {first} is {number(gap['mean'])} ({spread})."
        )
    return "\n\n".join(parts)


def _study(found: Mapping[str, Any]) -> Iterator[str]:
    weighted = ", weighted" * found["weighted"]
    yield f"The model of {found['study']} on {counted(found['rows'], 'row')}{weighted}:"
    rows = [["E_out", found["E_out"], f"{found['loss']}; {text.spread(found['E_out_interval'])}"]]
    for name, value in found["metrics"].items():
        own = found["metric"] and found["metric"]["name"] == name
        said = text.spread(found["metric"]["out_interval"]) if own else ""
        rows.append([text.of_class(name, found["positive"]), value, said])
    yield text.table(rows, "  ")
    if classes := [OfClass(**each) for each in found["classes"]]:
        yield text.table(text.class_rows(classes, MOST_CLASSES), "  ")
    if held := found["coverage"]:
        yield (
            f"Its {100 * held['level']:g}% intervals hold {percent(held['share'])} of the targets, "
            f"and are {number(held['width'])} wide on average."
        )
    yield from found["notes"]
