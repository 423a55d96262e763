"""A study's description in MLflow: Occam's text, the user's note, and what readers have added."""

from collections.abc import Mapping
from difflib import get_close_matches
from textwrap import indent

from pipeline.tracking import fields
from pipeline.tracking.read import Record

RESULT = "mlflow.occam.result"  # what `describe` was last given
WRITTEN = "occam.description"  # all that Occam last put into the description
OUTDATED = "Out of date: "


def describe(record: Record, status: str, links: Mapping[str, str], text: str) -> None:
    """The list of experiments shows the start as it is typed, so `status` is plain and short."""
    lead = " · ".join([status, *(f"[{name.title()}]" for name in links), text])
    addresses = "\n".join(f"[{name.title()}]: {link}" for name, link in links.items())
    update(record, _paragraphs(lead, addresses))


def update(record: Record, text: str | None = None) -> None:
    """The tags are set in such an order that Occam's lines are known after a kill between two."""
    tags = record.client.get_experiment(record.experiment.experiment_id).tags
    written = tags.get(WRITTEN, "")
    last, note = tags.get(RESULT, written), fields.tagged(tags, fields.USER_NOTE) or ""
    ours = _paragraphs(text or last, indent(note, "    "))
    theirs = _added(tags.get(fields.NOTE, "").replace(written, ""), _paragraphs(written, last))
    if len(whole := _paragraphs(ours, theirs)) <= fields.LONGEST_OF_EXPERIMENT:
        record.tag({RESULT: text or last, fields.NOTE: whole, WRITTEN: ours})


def _added(description: str, written: str) -> str:
    """The lines that Occam did not write. One that a reader has edited is kept, and marked."""
    ours = [line.strip() for line in written.splitlines() if line.strip()]
    lines = []
    for line in description.splitlines():
        if line.strip() not in ours:
            edited = not line.startswith(OUTDATED) and get_close_matches(line.strip(), ours)
            lines.append(OUTDATED + line.strip() if edited else line)
    return "\n".join(lines)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text.strip("\n") for text in texts if text.strip())
